package network

import (
	"context"
	"fmt"
	"syscall"
	"time"

	"gvisor.dev/gvisor/pkg/tcpip/header"

	"github.com/tenon-faas/tenon/internal/base/egress"
)

// mostExplained bounds the ports of its loopback that a sandbox is told about.
const mostExplained = 32

// watchLoopback explains the connections that the sandbox's own loopback refuses, until Close.
// They never come to the device, and their author most likely meant the machine's loopback.
// Each port is explained once in ten seconds, as a program may be waiting for a child of its own to listen.
func (n *Network) watchLoopback(context.Context) {
	socket, err := n.opts.Resets.SyscallConn()
	if err != nil {
		return
	}
	explained := map[uint16]time.Time{}
	// explainNext reports whether there was a packet.
	explainNext := func(fd uintptr) bool {
		var packet [header.IPv4MinimumSize + header.TCPMinimumSize]byte
		if size, _ := syscall.Read(int(fd), packet[:]); size < len(packet) {
			return false
		}
		port := header.TCP(packet[header.IPv4MinimumSize:]).SourcePort()
		last, known := explained[port]
		if time.Since(last) > 10*time.Second && (known || len(explained) < mostExplained) {
			explained[port] = time.Now()
			n.opts.Advise(n.explainLoopback(port))
		}
		return true
	}
	for err == nil {
		err = socket.Read(explainNext)
	}
	// A build may have ended at the refusal, before it was read here.
	_ = socket.Control(func(fd uintptr) { // Close keeps it open until this has returned
		for range mostExplained {
			explainNext(fd)
		}
	})
}

// stopWatchingLoopback leaves the socket open for the last look.
func (n *Network) stopWatchingLoopback() {
	_ = n.opts.Resets.SetReadDeadline(time.Now()) // there may be none
}

func (n *Network) explainLoopback(port uint16) string {
	text := fmt.Sprintf("nothing listens on 127.0.0.1:%d: localhost is this function's or build's own, and not the server's. "+
		"For that port of the server, connect to %s:%[1]d", port, egress.HostName)
	if from := n.opts.Source(); !from.Tenant.Info().Egress.AllowsHost(port) {
		text += ". " + from.HowToAdd(egress.HostRule(port))
	}
	return text
}
