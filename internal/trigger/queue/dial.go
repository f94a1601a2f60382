package queue

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"syscall"
	"time"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/base/condition"
	"github.com/tenon-faas/tenon/internal/base/egress"
	"github.com/tenon-faas/tenon/internal/base/share"
)

const (
	dialTimeout = 10 * time.Second
	// reasonEgress is the reason in the status of a trigger whose broker its tenant may not reach.
	reasonEgress = "AddressRefused"
)

// A dialer makes one session's connections, those to addresses that a broker advertises too.
type dialer struct {
	rules  *egress.Rules // nil for none
	inside *egress.Inside
	share  *share.Share

	mu     sync.Mutex // guards the fields below
	conns  map[*conn]bool
	closed bool
	failed error // the latest dial's error, which some brokers' clients do not pass on
}

type conn struct {
	net.Conn

	dialer *dialer
}

func (d *dialer) dial(ctx context.Context, _, address string) (net.Conn, error) {
	raw, err := d.connect(ctx, address)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.failed = err
	if err != nil {
		return nil, err
	} else if d.closed {
		d.share.Add(-1)
		_ = raw.Close()
		return nil, net.ErrClosed
	}
	c := &conn{raw, d}
	d.conns[c] = true
	return c, nil
}

func (d *dialer) connect(ctx context.Context, address string) (raw net.Conn, err error) {
	host, port, _ := net.SplitHostPort(address) // the dial says what is wrong
	if host == egress.HostName {
		host, address = "127.0.0.1", net.JoinHostPort("127.0.0.1", port)
	}
	if d.rules != nil && !d.rules.Resolves(egress.Canonical(host)) && host != "localhost" && net.ParseIP(host) == nil {
		return nil, d.refusal(address)
	} else if !d.share.Take(1) {
		return nil, condition.Errorf("ConnectionLimit", "the tenant has its share of the connections to brokers; use fewer triggers, "+
			"or have the operator raise the limit of open files")
	}
	check := func(_, address string, _ syscall.RawConn) error { return d.check(egress.Canonical(host), address) }
	if raw, err = (&net.Dialer{Timeout: dialTimeout, Control: check}).DialContext(ctx, "tcp", address); err != nil {
		d.share.Add(-1)
	}
	return raw, err
}

// check judges the very address that is about to be dialled for a host.
func (d *dialer) check(host, address string) error {
	if d.rules == nil {
		return nil
	}
	to, err := netip.ParseAddrPort(address)
	own, failed := egress.Own()
	if err != nil || failed != nil || !d.rules.AllowsNamed(host, to, d.inside.Own(own, to.Addr())) {
		return d.refusal(address)
	}
	return nil
}

func (d *dialer) refusal(address string) error {
	return condition.Errorf(reasonEgress, "the tenant may reach %s, and not %s; its operator can change that with the annotation %s",
		d.rules, address, v1.AnnotationEgress)
}

func (c *conn) Close() error {
	c.dialer.mu.Lock()
	defer c.dialer.mu.Unlock()
	return c.closeLocked()
}

func (c *conn) closeLocked() error {
	if c.dialer.conns[c] {
		delete(c.dialer.conns, c)
		c.dialer.share.Add(-1)
	}
	return c.Conn.Close()
}

// close closes every connection, and makes no more.
func (d *dialer) close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.closed = true
	for c := range d.conns {
		_ = c.closeLocked()
	}
}

func (d *dialer) lastFailure() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.failed
}

// within runs a request with a time limit, at which it closes the connections under it.
func (d *dialer) within(ctx context.Context, limit time.Duration, request func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	watchdog := time.AfterFunc(limit+time.Second, d.close)
	defer watchdog.Stop()
	return request(ctx)
}
