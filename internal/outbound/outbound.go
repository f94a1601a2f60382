// Package outbound makes the connections that tenants' code asks for by name, and adds the operator's credentials to them.
//
// Standalone, an instance's network stack passes such connections here. On a cluster the routers do, as the pods' proxy.
// source.go says who asks, outbound.go judges and dials, and hello.go checks the name in a TLS handshake. intercept.go ends
// TLS for a host that has a credential, under the tenant's own CA of authority.go.
// tunnel.go answers a pod, seal.go encrypts credentials, and records.go keeps count.
package outbound

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/tenon-faas/tenon/internal/base/egress"
	"github.com/tenon-faas/tenon/internal/base/sign"
	"github.com/tenon-faas/tenon/internal/base/splice"
	"github.com/tenon-faas/tenon/internal/tenant"
)

const dialTimeout = 30 * time.Second

// Options configure a Dialer.
type Options struct {
	Key sign.Key // the install's
	// InRouter says that this process is a cluster's router. Every tenant's pods admit those, so a rule
	// for a range of private addresses opens nothing here.
	InRouter bool
	// Inside has a cluster's own ranges. It may be nil.
	Inside *egress.Inside
	// Report is told of each connection and each refusal. It must not block.
	Report func(*tenant.Tenant, Event)
}

// A Dialer makes connections for all tenants.
type Dialer struct {
	opts    Options
	tenants tenant.Holder[tenantState]
}

// tenantState is made when a tenant first needs it.
type tenantState struct {
	authority func() (*authority, error)

	mu    sync.Mutex // guards conns
	conns map[*Conn]bool
}

// New returns a Dialer.
func New(opts Options) *Dialer { return &Dialer{opts: opts} }

// A Refusal is the error for a connection that the rules do not allow.
type Refusal struct{ explanation string }

func (r *Refusal) Error() string { return r.explanation }

// A Conn is a connection to a host. Its owner calls Carry at most once, and then Close.
type Conn struct {
	dialer  *Dialer
	state   *tenantState
	from    Source
	host    string
	port    uint16
	outside *net.TCPConn

	ctx context.Context // ends when the connection is cut
	cut context.CancelFunc

	sent, received atomic.Int64
}

// Dial resolves a name, or takes an address, and connects to it if the rules allow that. The connection is cut when ctx ends.
func (d *Dialer) Dial(ctx context.Context, from Source, host string, port uint16) (*Conn, error) {
	state, err := d.stateOf(from.Tenant)
	if err != nil {
		return nil, err
	}
	c := &Conn{dialer: d, state: state, from: from, host: egress.Canonical(host), port: port}
	if c.outside, err = c.dial(ctx); err != nil {
		return nil, err
	}
	c.ctx, c.cut = context.WithCancel(ctx)
	state.mu.Lock()
	state.conns[c] = true
	state.mu.Unlock()
	c.report(Event{Opened: true})
	c.recheck() // the rules may have changed during the dial
	return c, nil
}

func (d *Dialer) stateOf(t *tenant.Tenant) (*tenantState, error) {
	return d.tenants.Ensure(t, func() *tenantState {
		s := &tenantState{conns: map[*Conn]bool{}}
		s.authority = sync.OnceValues(func() (*authority, error) { return newAuthority(d.opts.Key, t) })
		t.OnChange(func() { t.Go(s.recheck) })
		return s
	})
}

func (s *tenantState) recheck(context.Context) {
	s.mu.Lock()
	conns := slices.Collect(maps.Keys(s.conns))
	s.mu.Unlock()
	for _, c := range conns {
		c.recheck()
	}
}

// recheck cuts the connection if the rules no longer allow it.
func (c *Conn) recheck() {
	if refusal := c.judge(c.outside.RemoteAddr().String()); refusal != nil {
		_ = c.refuse("cut", refusal) // the log has it, and the code sees a reset
		c.cut()
	}
}

func (c *Conn) address() string { return net.JoinHostPort(c.host, strconv.Itoa(int(c.port))) }

// dial judges each address just before it is dialled, so a name cannot change its answer in between.
func (c *Conn) dial(ctx context.Context) (*net.TCPConn, error) {
	address := c.address()
	if _, err := netip.ParseAddr(c.host); err != nil {
		if !c.from.Rules().Resolves(c.host) || !egress.IsHostName(c.host) {
			return nil, c.refuse("refused", c.notAllowed())
		}
		address = net.JoinHostPort(c.host+".", strconv.Itoa(int(c.port))) // the dot keeps the machine's search domains out
	}
	dialer := net.Dialer{Timeout: dialTimeout, Control: func(_, address string, _ syscall.RawConn) error {
		if refusal := c.judge(address); refusal != nil {
			return refusal
		}
		return nil
	}}
	conn, err := dialer.DialContext(ctx, "tcp", address)
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		return nil, c.refuse("refused", refusal)
	} else if err != nil {
		return nil, err
	}
	return conn.(*net.TCPConn), nil
}

// judge asks the rules about an address of the connection's host.
func (c *Conn) judge(address string) *Refusal {
	to, err := netip.ParseAddrPort(address)
	own, failed := egress.Own()
	if err := errors.Join(err, failed); err != nil {
		return &Refusal{err.Error()}
	}
	if c.allows(c.host, to, own) {
		return nil
	}
	if c.from.Rules().AllowsNamed(c.host, netip.AddrPortFrom(somePublicAddress(), c.port), nil) {
		return &Refusal{fmt.Sprintf("its address, %s, is not public. The tenant's operator can allow it with the rule %s",
			to.Addr(), ruleFor(to))}
	}
	return c.notAllowed()
}

func (c *Conn) allows(host string, to netip.AddrPort, own []netip.Addr) bool {
	rules := c.from.Tenant.Info().Egress
	if c.dialer.opts.InRouter {
		rules = rules.OnlySingleAddresses()
	}
	return c.from.narrow(rules).AllowsNamed(host, to, c.dialer.opts.Inside.Own(own, to.Addr()))
}

// somePublicAddress is one that is kept for documentation.
func somePublicAddress() netip.Addr { return netip.AddrFrom4([4]byte{192, 0, 2, 1}) }

func ruleFor(to netip.AddrPort) string {
	if to.Addr().IsLoopback() {
		return egress.HostRule(to.Port())
	}
	return egress.RuleFor(to)
}

func (c *Conn) notAllowed() *Refusal { return &Refusal{c.from.Explain(c.address())} }

// refuse reports a refusal, and returns it. verdict is "refused" or "cut".
func (c *Conn) refuse(verdict string, why *Refusal) *Refusal {
	refusal := &Refusal{fmt.Sprintf("%s a connection to %s: %v", verdict, c.address(), why)}
	c.dialer.Refuse(c.from, c.address(), refusal.Error())
	return refusal
}

// Refuse counts and explains something that a source may not do with a host.
func (d *Dialer) Refuse(from Source, host, explanation string) {
	from.Tenant.Refused("egress")
	if from.Refused != nil {
		from.Refused(explanation)
	}
	d.Report(from, Event{Host: host, Refusal: explanation, Explained: from.Refused != nil})
}

// Report passes on an event of a source's. It is for connections that the Dialer does not make.
func (d *Dialer) Report(from Source, e Event) {
	e.Function, e.Instance, e.At = from.Function, from.Instance, time.Now()
	d.opts.Report(from.Tenant, e)
}

func (c *Conn) report(e Event) {
	e.Host = c.address()
	c.dialer.Report(c.from, e)
}

// Context ends when the connection has been cut. The caller of Carry must then close its side.
func (c *Conn) Context() context.Context { return c.ctx }

// Carry joins the code's own connection to the host's, and returns when both have ended.
func (c *Conn) Carry(inside splice.Stream) {
	defer context.AfterFunc(c.ctx, func() {
		_ = c.outside.SetLinger(0) // a reset, so that the host does not take what it has for the whole
		_ = c.outside.Close()
	})()
	if len(c.credentials()) > 0 {
		c.intercept(inside)
		return
	}
	sent, received := splice.Join(inside, c.checkingHello(), c.cut)
	c.sent.Add(sent)
	c.received.Add(received)
}

// Close ends the connection, and reports its bytes.
func (c *Conn) Close() {
	_ = c.outside.Close()
	c.cut()
	c.state.mu.Lock()
	delete(c.state.conns, c)
	c.state.mu.Unlock()
	c.report(Event{Closed: true, Sent: c.sent.Load(), Received: c.received.Load()})
}

// Holds counts the namespace's connections by name.
func (d *Dialer) Holds(namespace string) map[string]int {
	count := 0
	if s := d.tenants.Get(namespace); s != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		count = len(s.conns)
	}
	return map[string]int{"outboundConnections": count}
}
