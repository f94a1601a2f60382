package outbound

import (
	"context"
	"errors"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/tenon-faas/tenon/internal/base/splice"
)

// ServeTunnel answers a pod's agent that asks for a connection to HOST:PORT. After a 101, the request's connection is that one.
// It is cut when ctx ends.
func (d *Dialer) ServeTunnel(ctx context.Context, w http.ResponseWriter, from Source, address string) {
	host, portText, _ := net.SplitHostPort(address) // the port is then empty
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil || len(host) > 254 {
		http.Error(w, "tenon: a proxy needs a host and a port", http.StatusBadRequest)
		return
	}
	conn, err := d.Dial(ctx, from, host, uint16(port))
	if err != nil {
		status := http.StatusBadGateway
		if _, refused := errors.AsType[*Refusal](err); refused {
			status = http.StatusForbidden
		}
		http.Error(w, "tenon: "+err.Error(), status)
		return
	}
	defer conn.Close()
	inside, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		http.Error(w, "tenon: "+err.Error(), http.StatusInternalServerError)
		return
	}
	defer inside.Close()
	defer context.AfterFunc(conn.Context(), func() { _ = inside.Close() })()
	_ = inside.SetDeadline(time.Time{}) // if it has been closed, the write says so
	if _, err := inside.Write([]byte("HTTP/1.1 101 Switching Protocols\r\n\r\n")); err == nil {
		conn.Carry(splice.Buffered(inside, buffered.Reader))
	}
}
