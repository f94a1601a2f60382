package outbound

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tenon-faas/tenon/internal/base/egress"
	"github.com/tenon-faas/tenon/internal/tenant"
)

const (
	handshakeTimeout = 30 * time.Second
	// mostUpstream bounds the connections to the host that one of the code's can cause, by speaking HTTP/2.
	mostUpstream = 4
	maxHeader    = 64 << 10
)

// credentials returns those that the connection's requests get now.
func (c *Conn) credentials() []tenant.Credential {
	if c.from.IsBuild {
		return nil
	}
	all := slices.Clone(c.from.Tenant.Info().Credentials)
	return slices.DeleteFunc(all, func(other tenant.Credential) bool { return other.Host != c.host || other.Port != c.port })
}

// An interceptor serves the requests on one of the code's connections, and sends them on with their credentials.
type interceptor struct {
	*Conn

	proxy    httputil.ReverseProxy
	hasFirst atomic.Bool // the connection that Dial has made is still unused
	buffers  sync.Pool

	mu     sync.Mutex        // guards values
	values map[string]string // of the credentials, by what is sealed
}

// intercept plays the host to the code, and returns when that has hung up.
func (c *Conn) intercept(inside net.Conn) {
	in := &interceptor{Conn: c, values: map[string]string{}}
	in.hasFirst.Store(true)
	// The transport checks the host's certificate against the machine's roots.
	transport := &http.Transport{
		DialContext: in.dialHost, ForceAttemptHTTP2: true, DisableCompression: true, MaxConnsPerHost: mostUpstream,
		TLSHandshakeTimeout: handshakeTimeout, MaxResponseHeaderBytes: maxHeader, ExpectContinueTimeout: time.Second,
	}
	defer transport.CloseIdleConnections()
	silent := log.New(io.Discard, "", 0) // what goes wrong is the code's to see
	in.proxy = httputil.ReverseProxy{Transport: transport, Rewrite: in.rewrite, ErrorHandler: in.fail, ErrorLog: silent, BufferPool: in}
	var serving sync.RWMutex // is read-locked by each request, which may outlast the connection for a moment
	defer serving.Lock()
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if serving.TryRLock() {
				defer serving.RUnlock()
				in.serve(w, r)
			}
		}),
		TLSConfig: &tls.Config{GetCertificate: in.certificate}, BaseContext: func(net.Listener) context.Context { return c.ctx },
		ReadHeaderTimeout: handshakeTimeout, MaxHeaderBytes: maxHeader, ErrorLog: silent, DisableGeneralOptionsHandler: true,
	}
	_ = server.ServeTLS(newSingleListener(inside), "", "") // it ends with the connection
}

// certificate answers only a handshake for the name that was dialled.
func (in *interceptor) certificate(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	if egress.Canonical(hello.ServerName) != in.host {
		why := fmt.Sprintf("the host has a credential, and the TLS handshake asks for %.253q in its place", hello.ServerName)
		return nil, in.refuse("cut", &Refusal{why})
	}
	authority, err := in.state.authority()
	if err != nil {
		return nil, err
	}
	return authority.leaf(in.host)
}

func (in *interceptor) serve(w http.ResponseWriter, r *http.Request) {
	switch {
	case !in.isHost(r.Host):
		in.refuseRequest(w, http.StatusMisdirectedRequest, fmt.Sprintf("its Host is %.253q", r.Host))
	case r.URL.Opaque != "": // it would be sent on as it is, and a URL there overrides the Host
		in.refuseRequest(w, http.StatusBadRequest, fmt.Sprintf("its target, %.253q, is no path", r.RequestURI))
	case strings.EqualFold(r.Method, http.MethodTrace), strings.EqualFold(r.Method, "TRACK"), r.Method == http.MethodConnect:
		in.refuseRequest(w, http.StatusMethodNotAllowed, "the answer to "+strings.ToUpper(r.Method)+" could show the credential")
	default:
		// A host may answer before the request has ended, as in gRPC's streams. HTTP/2 allows that anyway.
		_ = http.NewResponseController(w).EnableFullDuplex()
		in.proxy.ServeHTTP(w, r)
	}
}

// isHost reports whether a request's Host is the one that was dialled.
func (in *interceptor) isHost(text string) bool {
	host, port, hasPort := strings.Cut(text, ":")
	return egress.Canonical(host) == in.host && (!hasPort || port == strconv.Itoa(int(in.port)))
}

func (in *interceptor) refuseRequest(w http.ResponseWriter, status int, why string) {
	explanation := fmt.Sprintf("refused a request to %s, which has a credential: %s", in.address(), why)
	in.dialer.Refuse(in.from, in.address(), explanation)
	http.Error(w, "tenon: "+explanation, status)
}

// rewrite leaves the request as the code has made it, but for the credentials.
func (in *interceptor) rewrite(p *httputil.ProxyRequest) {
	p.Out.URL.Scheme, p.Out.URL.Host, p.Out.URL.RawQuery = "https", in.address(), p.In.URL.RawQuery
	for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Proto"} { // X-Forwarded-Host could choose another host
		if values := p.In.Header[name]; values != nil {
			p.Out.Header[name] = values
		}
	}
	for _, credential := range in.credentials() {
		p.Out.Trailer.Del(credential.Header)
		if value, err := in.valueOf(credential); err == nil {
			p.Out.Header.Set(credential.Header, value)
		} else {
			in.dialer.Refuse(in.from, in.address(), "the credential for "+in.address()+" was sealed by another server; create it again")
		}
	}
}

func (in *interceptor) valueOf(credential tenant.Credential) (string, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	key := credential.Header + string(credential.Sealed)
	if value, known := in.values[key]; known {
		return value, nil
	}
	value, err := unseal(in.dialer.opts.Key, in.from.Tenant.UID, credential)
	if err == nil {
		in.values[key] = value
	}
	return value, err
}

func (in *interceptor) fail(w http.ResponseWriter, _ *http.Request, err error) {
	if wrong, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		in.refuseRequest(w, http.StatusBadGateway, fmt.Sprint("its certificate is not valid: ", wrong.Err))
		return
	}
	http.Error(w, fmt.Sprintf("tenon: the request to %s failed: %v", in.address(), err), http.StatusBadGateway)
}

// dialHost gives the transport the connection that there is, and makes another when that has ended or is busy.
func (in *interceptor) dialHost(ctx context.Context, _, _ string) (net.Conn, error) {
	conn := in.outside
	if !in.hasFirst.Swap(false) {
		var err error
		if conn, err = in.dial(ctx); err != nil {
			return nil, err
		}
	}
	return &countedConn{Conn: conn, of: in.Conn, keep: context.AfterFunc(in.ctx, func() { _ = conn.Close() })}, nil
}

// Get implements httputil.BufferPool.
func (in *interceptor) Get() []byte {
	if buffer, ok := in.buffers.Get().(*[]byte); ok {
		return *buffer
	}
	return make([]byte, 32<<10)
}

// Put implements httputil.BufferPool.
func (in *interceptor) Put(buffer []byte) { in.buffers.Put(&buffer) }

// A countedConn adds its bytes to those of a Conn, and is closed with that at the latest.
type countedConn struct {
	net.Conn

	of   *Conn
	keep func() bool
}

func (c *countedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.of.received.Add(int64(n))
	return n, err
}

func (c *countedConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	c.of.sent.Add(int64(n))
	return n, err
}

func (c *countedConn) Close() error {
	c.keep()
	return c.Conn.Close()
}

// A singleListener gives one connection, and fails once that has been closed.
type singleListener struct {
	next chan net.Conn
	addr net.Addr
}

func newSingleListener(conn net.Conn) singleListener {
	l := singleListener{next: make(chan net.Conn, 1), addr: conn.LocalAddr()}
	l.next <- watchedConn{conn, sync.OnceFunc(func() { close(l.next) })}
	return l
}

func (l singleListener) Accept() (net.Conn, error) {
	if conn, ok := <-l.next; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (singleListener) Close() error     { return nil }
func (l singleListener) Addr() net.Addr { return l.addr }

type watchedConn struct {
	net.Conn

	closed func()
}

func (c watchedConn) Close() error {
	defer c.closed()
	return c.Conn.Close()
}
