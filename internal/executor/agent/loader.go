package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"path"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tenon-faas/tenon/internal/executor/program"
	"github.com/tenon-faas/tenon/internal/executor/specialize"
	"github.com/tenon-faas/tenon/internal/lease"
)

// readyHold is how long a readiness probe is kept waiting for the load. With a
// probe always waiting, the pod turns ready at once and not a period later.
const readyHold = 2 * time.Second

// askTimeout is how long a runtime gets to say that it is one of Tenon's.
const askTimeout = 5 * time.Second

// A Loader specialises the runtime beside it, or gives the Launcher in its place a command, once.
type Loader struct {
	runtime string
	dirs    specialize.Dirs
	relay   *Relay
	volume  *Volume       // nil if the pod has none
	ready   chan struct{} // closed by publish
	publish func()
	own     atomic.Bool // the runtime said, before it was loaded, that it is one of Tenon's

	mu    sync.Mutex // guards state
	state State
}

// NewLoader returns a Loader for the runtime at that address, which sees dirs
// under the same names.
func NewLoader(runtime string, dirs specialize.Dirs, relay *Relay) *Loader {
	ready := make(chan struct{})
	return &Loader{runtime: runtime, dirs: dirs, relay: relay, ready: ready, publish: sync.OnceFunc(func() { close(ready) })}
}

// SetVolume tells the Loader of its pod's volume. It is called before Control.
func (l *Loader) SetVolume(v *Volume) { l.volume = v }

// Control answers the controller.
func (l *Loader) Control() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /started", func(w http.ResponseWriter, r *http.Request) {
		reply(w, l.awaitRuntime(r.Context()))
	})
	mux.HandleFunc("GET /state", func(w http.ResponseWriter, _ *http.Request) {
		stream(w, func(body io.Writer) error { return json.NewEncoder(body).Encode(l.current()) })
	})
	mux.HandleFunc("GET /variables", func(w http.ResponseWriter, r *http.Request) {
		err := errors.New("the runtime takes no variables")
		if l.hasOwnRuntime(r.Context()) {
			err = nil
		}
		reply(w, err)
	})
	mux.HandleFunc("POST /load", func(w http.ResponseWriter, r *http.Request) {
		stream(w, func(state io.Writer) error { return l.load(r.Context(), r.Body, state) })
	})
	mux.HandleFunc("POST /publish", func(w http.ResponseWriter, _ *http.Request) {
		l.publish()
		reply(w, nil)
	})
	mux.HandleFunc("POST /run", func(w http.ResponseWriter, r *http.Request) {
		stream(w, func(output io.Writer) error { return l.run(r.Context(), r.Body, output) })
	})
	l.addWorkbenchRoutes(mux)
	if l.volume != nil {
		l.volume.addRoutes(mux)
		mux.HandleFunc("POST /exec", func(w http.ResponseWriter, r *http.Request) {
			stream(w, func(output io.Writer) error { return l.exec(r.Context(), r.Body, output) })
		})
	}
	return mux
}

// Hooks answers the kubelet and the runtime. No hook changes anything.
func (l *Loader) Hooks(drain http.Handler) http.Handler {
	mux := http.NewServeMux()
	// Routers count an open WebSocket as a call, so these need only succeed.
	mux.HandleFunc("GET /wsevent/{event}", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET "+PodPath+lease.OwnRuntimePath, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, strconv.FormatBool(l.own.Load()))
	})
	mux.HandleFunc("GET "+ReadyPath, func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-l.ready:
		case <-r.Context().Done():
			w.WriteHeader(http.StatusServiceUnavailable)
		case <-time.After(readyHold):
			http.Error(w, "no function is loaded", http.StatusServiceUnavailable)
		}
	})
	mux.HandleFunc("GET "+DrainPath, func(w http.ResponseWriter, r *http.Request) {
		if l.current().Loaded {
			drain.ServeHTTP(w, r)
		}
	})
	return mux
}

// Function returns the name of what is loaded, or being loaded.
func (l *Loader) Function() string { return l.current().Function }

// ProgramPort returns that of the agent's State.
func (l *Loader) ProgramPort() int { return l.current().ProgramPort }

func (l *Loader) current() State {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.state
}

func (l *Loader) load(ctx context.Context, body io.Reader, state io.Writer) error {
	load, err := l.place(ctx, body, false)
	if err != nil {
		return err
	}
	begin := l.specialize
	if load.Command != "" {
		begin = l.startProgram
	}
	listens, err := begin(ctx, load)
	if err != nil {
		return err
	}
	programPort := 0
	switch {
	case !listens.IsValid():
	case load.Command != "" && listens.Port() != program.DefaultPort:
		programPort = l.relay.leadTo(route{addr: listens, next: program.DefaultPort})
	case accepts(ctx, netip.AddrPortFrom(localIP(ctx), listens.Port())):
		programPort = int(listens.Port())
	default:
		programPort = l.relay.leadTo(route{addr: listens})
	}
	l.mu.Lock()
	l.state.Loaded, l.state.ProgramPort = true, programPort
	l.mu.Unlock()
	if programPort == 0 {
		l.publish()
	}
	return json.NewEncoder(state).Encode(l.current())
}

// place takes the pod's one load and lays out its files. It returns once the runtime, or the launcher, listens.
// oneOff is set for a command that is not the function's own.
func (l *Loader) place(ctx context.Context, body io.Reader, oneOff bool) (Load, error) {
	load := Load{received: time.Now()}
	code, err := readHead(body, &load)
	if err != nil {
		return load, err
	}
	if !l.claim(load) {
		return load, ErrTaken
	}
	if load.NoCode {
		err = specialize.PlaceFiles(l.dirs, load.Request)
	} else {
		err = specialize.Place(ctx, l.dirs, load.Request, code)
	}
	if err != nil {
		return load, err
	}
	if load.Volume != nil {
		if err := l.takeVolume(ctx, load, oneOff); err != nil {
			return load, err
		}
	}
	return load, l.awaitRuntime(ctx)
}

func (l *Loader) takeVolume(ctx context.Context, load Load, oneOff bool) error {
	if l.volume == nil {
		return errors.New("the pod was not made for a function with a volume")
	}
	if err := l.volume.take(ctx, load, l.dirs.Code); err != nil {
		return asFault(err)
	}
	return l.volume.admit(ctx, load.Volume.MaxBytes, oneOff)
}

// specialize has the runtime load the code. The address is valid if that has started a server of its own.
func (l *Loader) specialize(ctx context.Context, load Load) (netip.AddrPort, error) {
	l.own.Store(l.hasOwnRuntime(ctx))
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	if load.Volume != nil && !path.IsAbs(load.Volume.Path) { // a handler then finds the volume by the same path as a program does
		load.Settings.WorkingDir = cmp.Or(load.Settings.WorkingDir, ".")
	}
	listens, err := specialize.Call(ctx, client, "http://"+l.runtime, l.dirs.Code, load.Request)
	switch {
	case err != nil && !specialize.IsUsers(err) && ctx.Err() == nil:
		return netip.AddrPort{}, errRuntimeEnded
	case err != nil || listens == "":
		return netip.AddrPort{}, err
	}
	addr, err := netip.ParseAddrPort(listens)
	if err != nil {
		return addr, &Fault{fmt.Sprintf("the runtime's %s is %.100q, which is no address and port", specialize.HeaderListens, listens)}
	}
	return addr, nil
}

// hasOwnRuntime asks only a runtime that has no function, since to some runtimes any request is a call.
func (l *Loader) hasOwnRuntime(ctx context.Context) bool {
	if l.current().Loaded {
		return l.own.Load()
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	return specialize.TakesVariables(ctx, &http.Transport{DisableKeepAlives: true}, "http://"+l.runtime)
}

// claim succeeds once, whatever becomes of the load: after a failure nobody
// knows what the runtime holds.
func (l *Loader) claim(load Load) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.state != (State{}) || load.Function == "" {
		return false
	}
	l.state = State{Function: load.Function, Version: load.Version}
	return true
}

// awaitRuntime only connects, since to some runtimes any request is a call.
func (l *Loader) awaitRuntime(ctx context.Context) error {
	var dialer net.Dialer
	for {
		conn, err := dialer.DialContext(ctx, "tcp", l.runtime)
		if err == nil {
			return conn.Close()
		}
		if !pause(ctx, 10*time.Millisecond) {
			return fmt.Errorf("wait for the runtime: %w", err)
		}
	}
}
