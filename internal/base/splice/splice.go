// Package splice joins two connections.
package splice

import (
	"bufio"
	"io"
	"net"
	"sync"
)

// A Stream is a connection whose two directions end apart.
type Stream interface {
	net.Conn
	CloseWrite() error
}

// Join copies both ways until both have ended, and returns how many bytes each side has sent.
// After an error it calls abort, which must make the other direction end too.
func Join(a, b Stream, abort func()) (fromA, fromB int64) {
	copyTo := func(to, from Stream) int64 {
		n, err := io.Copy(to, from)
		if err != nil {
			abort()
		} else {
			_ = to.CloseWrite() // a peer that has gone shows in the other direction
		}
		return n
	}
	var wg sync.WaitGroup
	wg.Go(func() { fromB = copyTo(a, b) })
	fromA = copyTo(b, a)
	wg.Wait()
	return fromA, fromB
}

// Buffered returns a Stream for a connection that is read through r, as one is that has spoken HTTP.
func Buffered(conn net.Conn, r *bufio.Reader) Stream { return buffered{conn, r} }

type buffered struct {
	net.Conn

	r *bufio.Reader
}

func (b buffered) Read(p []byte) (int, error) { return b.r.Read(p) }

func (b buffered) CloseWrite() error {
	if half, ok := b.Conn.(Stream); ok {
		return half.CloseWrite()
	}
	return b.Close()
}
