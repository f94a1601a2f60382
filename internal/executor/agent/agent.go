// Package agent is the program that Tenon runs inside each pod, and the client that speaks to it.
//
// Beside a runtime, the agent takes one load from the controller and specialises
// the runtime with it. In a runtime's place, it launches one command for the agent
// beside it. In a builder's container, it runs one build. Beside any function, it
// holds back the pod's end until the calls in it have finished.
//
// It also serves the function's TENON_URL and its proxy, and does all that Tenon does to the files of a volume.
//
// The agent has no token for Kubernetes' API, and this package imports nothing of Kubernetes.
package agent

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"
)

// The ports of a pod.
const (
	// RuntimePort is where Fission's runtimes listen.
	RuntimePort = 8888
	// HookPort is where they, and the kubelet, call the agent.
	HookPort = 8000
	// ControlPort is where the controller calls it, over TLS.
	ControlPort = 8008
	// RelayPort leads to a program that routers cannot dial directly. See Relay.
	RelayPort = 18009
)

// Beside a command or a container function, the agent stands aside, since those may well use 8000, 8008 or 8888.
const (
	LauncherPort     = 18006
	AsideHookPort    = 18000
	AsideControlPort = 18008
)

// CodeDir is where a pod's containers find the code.
const CodeDir = "/userfunc"

// The paths on the hook port: the kubelet's two, and the one that tells a router which pod this is.
const (
	ReadyPath = "/ready"
	DrainPath = "/drain"
	PodPath   = "/pod"
)

// The variables that tell an agent who it is.
const (
	EnvSeed       = "TENON_AGENT_SEED"       // in hexadecimal
	EnvPodUID     = "TENON_AGENT_POD_UID"    // from the downward API
	EnvController = "TENON_AGENT_CONTROLLER" // the public key, in hexadecimal
)

// EnvRuntime is set in the images of Tenon's runtimes. It has their entry point, with spaces between the words,
// since a launcher that takes the entry point's place cannot find it out.
const EnvRuntime = "TENON_RUNTIME_COMMAND"

// A Port is a listener and what is served on it.
type Port struct {
	Listener net.Listener
	Handler  http.Handler
}

// WithPod answers PodPath with the pod's UID, and leaves the rest to hooks.
func WithPod(uid string, hooks http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+PodPath, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, uid) })
	mux.Handle("/", hooks)
	return mux
}

// Serve serves the ports until ctx ends or one of them fails.
func Serve(ctx context.Context, ports ...Port) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, port := range ports {
		server := &http.Server{
			Handler:           port.Handler,
			BaseContext:       func(net.Listener) context.Context { return ctx },
			ReadHeaderTimeout: 10 * time.Second,
			IdleTimeout:       2 * time.Minute,
		}
		group.Go(func() error {
			if err := server.Serve(port.Listener); !errors.Is(err, http.ErrServerClosed) {
				return err
			}
			return nil
		})
		group.Go(func() error {
			<-ctx.Done()
			grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
			defer cancel()
			_ = server.Shutdown(grace) // Close ends what it leaves
			return server.Close()
		})
	}
	return group.Wait()
}

// pause reports whether d passed before ctx ended.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
