package agent

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"sync"
	"time"
)

const (
	connectTimeout = 10 * time.Second
	maxState       = 4096
	// maxResult bounds a volume's Result, which names files.
	maxResult = 8 << 20
)

// A Client calls the agent of one pod, and no other that has its address. It
// keeps no connection between calls.
type Client struct {
	Addr       string
	Controller ed25519.PrivateKey
	Pod        ed25519.PublicKey
}

// Started returns once the agent, and the runtime if there is one, listen.
func (c Client) Started(ctx context.Context) error {
	for {
		err := c.call(ctx, http.MethodGet, "/started", nil, io.Discard)
		if err == nil || !pause(ctx, 50*time.Millisecond) {
			return err
		}
	}
}

// State asks what the agent holds.
func (c Client) State(ctx context.Context) (State, error) {
	var state State
	reply := &boundedBuffer{}
	if err := c.call(ctx, http.MethodGet, "/state", nil, reply); err != nil {
		return state, err
	}
	err := json.Unmarshal(reply.data, &state)
	return state, err
}

// TakesVariables reports whether the pod's runtime can be given variables when it is loaded.
func (c Client) TakesVariables(ctx context.Context) bool {
	return c.call(ctx, http.MethodGet, "/variables", nil, io.Discard) == nil
}

// Load returns the agent's State once the runtime has accepted the function, or its program
// listens. If reading the code fails, even at its end, nothing is loaded and that is the error.
func (c Client) Load(ctx context.Context, load Load, code io.Reader) (State, error) {
	var state State
	reply := &boundedBuffer{}
	if err := c.send(ctx, "/load", load, code, reply); err != nil {
		return state, err
	}
	err := json.Unmarshal(reply.data, &state)
	return state, err
}

// Publish lets the pod of a program turn ready, which it waits for so that its port can be recorded first.
func (c Client) Publish(ctx context.Context) error {
	return c.call(ctx, http.MethodPost, "/publish", nil, io.Discard)
}

// Run runs the load's command to its end, and copies its output as it comes.
func (c Client) Run(ctx context.Context, load Load, code io.Reader, output io.Writer) (exitCode int, _ error) {
	return exitCodeOf(c.send(ctx, "/run", load, code, output))
}

// exitCodeOf sorts the outcome of a command into its exit code, and a failure to run it.
func exitCodeOf(err error) (int, error) {
	if exit, exited := errors.AsType[ExitError](err); exited {
		return int(exit), nil
	}
	return 0, err
}

// Build runs a build, copies its output to log as it comes, and then its result to artifact.
func (c Client) Build(ctx context.Context, build Build, source io.Reader, log, artifact io.Writer) error {
	if err := c.send(ctx, "/build", build, source, log); err != nil {
		return err
	}
	return c.call(ctx, http.MethodGet, "/artifact", nil, artifact)
}

func (c Client) send(ctx context.Context, path string, head any, archive io.Reader, reply io.Writer) error {
	encoded, err := encodeHead(head)
	if err != nil {
		return err
	}
	body := &revocableReader{r: io.MultiReader(encoded, archive)}
	err = c.call(ctx, http.MethodPost, path, body, reply)
	if cause := body.revoke(); cause != nil {
		return cause
	}
	return err
}

func (c Client) transport() (*http.Transport, error) {
	config, err := TLS(c.Controller, c.Pod)
	return &http.Transport{
		DialContext:            (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSClientConfig:        config,
		TLSHandshakeTimeout:    connectTimeout,
		DisableCompression:     true,
		MaxResponseHeaderBytes: 16 << 10,
	}, err
}

func (c Client) call(ctx context.Context, method, path string, body io.Reader, reply io.Writer) error {
	transport, err := c.transport()
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, method, "https://"+c.Addr+path, body)
	if err != nil {
		return err
	}
	// Not DisableKeepAlives: an agent that answers before it has read everything
	// would then hang up at once, and the answer could be lost.
	defer transport.CloseIdleConnections()
	return exchange(transport, req, reply)
}

// A revocableReader lends a reader to net/http, which may go on reading after the call has
// returned, and does not always say that the reader was what failed.
type revocableReader struct {
	mu  sync.Mutex // guards the fields below, and is held while reading
	r   io.Reader
	err error
}

func (l *revocableReader) Read(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.r == nil {
		return 0, io.ErrClosedPipe
	}
	n, err := l.r.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		l.err = err
	}
	return n, err
}

// revoke takes the reader back, and returns its error.
func (l *revocableReader) revoke() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.r = nil
	return l.err
}

// A boundedBuffer refuses too many bytes, since the pod that sends them runs a tenant's code.
type boundedBuffer struct {
	most int // 0 means maxState
	data []byte
}

func (b *boundedBuffer) Write(p []byte) (int, error) {
	if len(b.data)+len(p) > cmp.Or(b.most, maxState) {
		return 0, io.ErrShortBuffer
	}
	b.data = append(b.data, p...)
	return len(p), nil
}
