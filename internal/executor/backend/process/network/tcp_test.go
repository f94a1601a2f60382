package network

import (
	"context"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"

	"github.com/tenon-faas/tenon/internal/base/splice"
)

const patience = time.Minute

// A sandboxEnd plays a sandbox's kernel, packet by packet, for one connection to the gateway.
type sandboxEnd struct {
	t      *testing.T
	device *os.File
}

func (s sandboxEnd) send(flags header.TCPFlags, sequence, acknowledged uint32) {
	own, _ := Addresses()
	frame := make([]byte, offloadSize+header.IPv4MinimumSize+header.TCPMinimumSize)
	packet := header.IPv4(frame[offloadSize:])
	packet.Encode(&header.IPv4Fields{
		TotalLength: uint16(len(packet)), TTL: 64, Protocol: uint8(header.TCPProtocolNumber),
		SrcAddr: tcpip.AddrFrom4(own.As4()), DstAddr: tcpip.AddrFrom4(gatewayAddr().As4()),
	})
	packet.SetChecksum(^packet.CalculateChecksum())
	header.TCP(packet.Payload()).Encode(&header.TCPFields{
		SrcPort: 40000, DstPort: gateway().Port(), SeqNum: sequence, AckNum: acknowledged,
		DataOffset: header.TCPMinimumSize, Flags: flags, WindowSize: 1 << 15,
	})
	if _, err := s.device.Write(frame); err != nil {
		s.t.Fatal(err)
	}
}

// await returns the sequence number of the next segment that has the flag.
func (s sandboxEnd) await(flag header.TCPFlags) uint32 {
	frame := make([]byte, offloadSize+MTU)
	for {
		size, err := s.device.Read(frame)
		if err != nil {
			s.t.Fatalf("waiting for %s: %v", flag, err)
		}
		segment := header.TCP(header.IPv4(frame[offloadSize:size]).Payload())
		if segment.Flags().Contains(flag) {
			return segment.SequenceNumber()
		}
	}
}

// connectToServer returns a connection whose server hangs up once its client has.
func connectToServer(t *testing.T) splice.Stream {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	client, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	server, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(io.Discard, server)
	}()
	return client.(*net.TCPConn)
}

func TestAConnectionIsReleasedThoughItsLastAcknowledgementIsLate(t *testing.T) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM, 0)
	if err != nil {
		t.Fatal(err)
	}
	var devices []*os.File
	for _, fd := range pair {
		if err := unix.SetNonblock(fd, true); err != nil {
			t.Fatal(err)
		}
		devices = append(devices, os.NewFile(uintptr(fd), "device"))
	}
	sandbox := sandboxEnd{t, devices[0]}
	defer sandbox.device.Close()
	_ = sandbox.device.SetReadDeadline(time.Now().Add(patience))

	outside, released := connectToServer(t), make(chan struct{})
	n := Start(t.Context(), Options{
		Device:  devices[1],
		Source:  networkUnder(t, "none").opts.Source,
		Gateway: func(context.Context) (splice.Stream, error) { return outside, nil },
		Hold:    func() func() { return func() { close(released) } },
	})
	defer n.Close()

	sandbox.send(header.TCPFlagSyn, 0, 0)
	next := sandbox.await(header.TCPFlagSyn) + 1
	sandbox.send(header.TCPFlagAck, 1, next)
	sandbox.send(header.TCPFlagAck|header.TCPFlagFin, 1, next)
	sandbox.await(header.TCPFlagFin)
	sandbox.await(header.TCPFlagFin) // The stack has sent it again, as it does on a busy machine.
	sandbox.send(header.TCPFlagAck, 2, next+1)

	select {
	case <-released:
	case <-time.After(patience):
		t.Fatal("both sides have closed the connection, and it still counts against the share")
	}
}
