package outbound

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"syscall"

	"github.com/tenon-faas/tenon/internal/base/egress"
	"github.com/tenon-faas/tenon/internal/base/splice"
)

// Many hosts share an address, and the name in a TLS handshake chooses among them.
// So that name must be one which the rules allow too.
const (
	// A TLS connection begins so. One byte would not do: MySQL's and MongoDB's first is part of a length.
	handshakeRecord = "\x16\x03"
	maxHello        = 32 << 10
)

// A helloChecker is a connection to a host that holds a ClientHello back until it has been checked.
type helloChecker struct {
	splice.Stream
	syscall.Conn // which lets a download take its quick way

	check   func(serverName string) error
	held    []byte
	checked bool
}

func (c *Conn) checkingHello() splice.Stream {
	return &helloChecker{Stream: c.outside, Conn: c.outside, check: func(serverName string) error {
		serverName = egress.Canonical(serverName)
		if serverName == "" || serverName == c.host {
			return nil
		}
		own, err := egress.Own()
		to, _ := netip.ParseAddrPort(c.outside.RemoteAddr().String()) // which a TCP connection has
		if err != nil || c.allows(serverName, to, own) {
			return err
		}
		return c.refuse("cut", &Refusal{fmt.Sprintf("its TLS handshake asks for %.253q, which no rule allows", serverName)})
	}}
}

func (h *helloChecker) Write(p []byte) (int, error) {
	if h.checked || len(p) == 0 {
		return h.Stream.Write(p)
	}
	h.held = append(h.held, p...)
	if strings.HasPrefix(handshakeRecord, string(h.held[:min(len(h.held), len(handshakeRecord))])) {
		serverName, err := readServerName(h.held)
		if errors.Is(err, io.ErrUnexpectedEOF) && len(h.held) < maxHello {
			return len(p), nil
		}
		if err == nil {
			err = h.check(serverName)
		}
		if err != nil {
			return 0, err
		}
	}
	h.checked = true
	_, err := h.Stream.Write(h.held)
	h.held = nil
	return len(p), err
}

// readServerName returns the name in the ClientHello that data begins with, or io.ErrUnexpectedEOF if that is not whole.
func readServerName(data []byte) (name string, _ error) {
	found := errors.New("the hello has been read")
	config := &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		name = hello.ServerName
		return nil, found
	}}
	switch err := tls.Server(replayed{data: bytes.NewReader(data)}, config).Handshake(); { //nolint:noctx // nothing blocks
	case errors.Is(err, found):
		return name, nil
	case errors.Is(err, io.EOF):
		return "", io.ErrUnexpectedEOF
	default:
		return "", err
	}
}

// replayed is a connection that can only be read. What is written to it is lost.
type replayed struct {
	net.Conn

	data io.Reader
}

func (r replayed) Read(p []byte) (int, error) { return r.data.Read(p) }
func (replayed) Write(p []byte) (int, error)  { return len(p), nil }
func (replayed) Close() error                 { return nil }
