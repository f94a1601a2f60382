package network

import (
	"errors"
	"io"
	"syscall"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"gvisor.dev/gvisor/pkg/waiter"
)

// An insideConn is the stack's end of a connection with the sandbox.
type insideConn struct {
	*gonet.TCPConn

	endpoint  tcpip.Endpoint
	events    *waiter.Queue
	wideSlots chan struct{} // the Network's, for wide windows
	isWide    bool
}

// widen gives the connection a wideWindow, if the sandbox has one left, and reports whether it has done so now.
func (c *insideConn) widen() bool {
	if c.isWide {
		return false
	}
	select {
	case c.wideSlots <- struct{}{}:
		c.isWide = true
		c.endpoint.SocketOptions().SetSendBufferSize(wideWindow, true)
	default:
	}
	return c.isWide
}

// release is for when the copying has ended.
func (c *insideConn) release() {
	if c.isWide {
		<-c.wideSlots
	}
}

// ReadFrom has io.Copy take the quick way from a socket.
func (c *insideConn) ReadFrom(from io.Reader) (copied int64, err error) {
	socket, ok := from.(syscall.Conn)
	if !ok {
		return io.Copy(c.TCPConn, from)
	}
	err = c.download(socket, &copied)
	return copied, err
}

// download copies from a socket until that ends. The stack reads from the socket straight into
// its own buffers, as much as has come, which saves a copy and makes the packets large.
func (c *insideConn) download(from syscall.Conn, copied *int64) error {
	socket, err := from.SyscallConn()
	if err != nil {
		return err
	}
	room, hasRoom := waiter.NewChannelEntry(waiter.WritableEvents | waiter.EventHUp | waiter.EventErr)
	c.events.EventRegister(&room)
	defer c.events.EventUnregister(&room)
	for {
		var refusal tcpip.Error
		var failure error
		err := socket.Read(func(fd uintptr) bool {
			p := &pending{fd: int(fd)}
			failure = p.measure()
			if failure == nil {
				var n int64
				n, refusal = c.endpoint.Write(p, tcpip.WriteOptions{Atomic: true})
				*copied += n
			}
			return !errors.Is(failure, unix.EAGAIN)
		})
		_, full := refusal.(*tcpip.ErrWouldBlock)
		switch {
		case err != nil:
			return err
		case errors.Is(failure, io.EOF):
			return nil
		case failure != nil:
			return failure
		case full:
			if !c.widen() {
				<-hasRoom
			}
		case refusal != nil:
			return errors.New(refusal.String())
		}
	}
}

// pending is what a socket has received and nobody has read. It is a tcpip.Payloader.
type pending struct{ fd, size int }

// measure finds the size. If there is nothing it returns EAGAIN, io.EOF or the socket's error.
func (p *pending) measure() (err error) {
	p.size, err = unix.IoctlGetInt(p.fd, askPending)
	if err != nil || p.size > 0 {
		return err
	}
	p.size, _, err = unix.Recvfrom(p.fd, make([]byte, 1), unix.MSG_PEEK)
	if err == nil && p.size == 0 {
		return io.EOF
	}
	return err
}

func (p *pending) Len() int { return p.size }

func (p *pending) Read(b []byte) (int, error) {
	n, err := unix.Read(p.fd, b)
	if err == nil && n == 0 {
		return 0, io.ErrUnexpectedEOF
	}
	return max(n, 0), err
}
