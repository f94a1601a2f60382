package listen

import (
	"errors"
	"io"
	"net/http"
	"sync/atomic"
)

// A watchedBody tells its connection when a call is waiting for the client.
// The wait counts from the start of the call, so a trickle does not hide it.
type watchedBody struct {
	io.ReadCloser
	conn    *conn
	since   int64
	http1   bool
	arrived atomic.Bool
}

func watchBody(r *http.Request) *watchedBody {
	c := connOf(r)
	b := &watchedBody{ReadCloser: r.Body, conn: c, since: c.owner.now(), http1: r.ProtoMajor == 1}
	if b.http1 {
		c.owing.Store(b.since)
	}
	return b
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.conn.body.CompareAndSwap(0, b.since)
	defer b.conn.body.CompareAndSwap(b.since, 0)
	n, err := b.ReadCloser.Read(p)
	if errors.Is(err, io.EOF) {
		b.arrived.Store(true)
		b.conn.owing.CompareAndSwap(b.since, 0)
	}
	return n, err
}

// handled notes that the handler has returned. In HTTP/1 net/http now waits
// for the rest of the body, for as long as the client likes and for nobody.
func (b *watchedBody) handled() {
	if b.http1 && !b.arrived.Load() {
		b.conn.unused.Store(b.conn.owner.now())
	}
}
