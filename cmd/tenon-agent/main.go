// Command tenon-agent runs in the pods that Tenon makes. Tenon starts it; users do not.
package main

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/tenon-faas/tenon/internal/executor/agent"
	"github.com/tenon-faas/tenon/internal/executor/specialize"
	"github.com/tenon-faas/tenon/internal/executor/workbench"
)

const usage = `usage: tenon-agent COMMAND
  load                  load a function into the runtime beside it
  load-command          load a command into the launcher beside it
  launch                run that command in this container
  supervise [ARG...]    run a runtime in this container, by default the image's own
  workbench             run a sandbox's commands in this container
  volume                carry out the controller's operations on the pod's volume
  drain HOOK-PORT PORT  delay the pod's end while PORT has connections
  build DIR             run one build in this container
  copy FILE [PROGRAM]   copy this program to FILE, and another to the same directory
  prepare FILE          copy this program to FILE, and make the pod's volume ready to be mounted
  wait                  only wait for the pod's NetworkPolicy, as the others do first`

// self is this program's file.
const self = "/proc/self/exe"

// notice is the time allowed for routers to learn that a pod is going.
const notice = 2 * time.Second

// afterClose is how long a container function keeps its TENON_URL once it has closed its port,
// which most programs do first. Tenon's runtimes keep theirs open until they end.
const afterClose = 3 * time.Second

const (
	// policyPatience is how long a pod waits for its NetworkPolicy before it fails.
	policyPatience = 45 * time.Second
	// blindWait is how long a pod waits if it may be unable to see its policy. It then goes on.
	blindWait = 3 * time.Second
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	err := run(ctx, os.Args[1:])
	stop()
	if exitCode, exited := errors.AsType[agent.ExitError](err); exited {
		os.Exit(int(exitCode))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	if err := awaitPolicy(ctx); err != nil {
		return err
	}
	switch {
	case len(args) == 1 && args[0] == "wait":
		return nil
	case len(args) == 1 && args[0] == "load":
		return load(ctx, agent.RuntimePort, agent.HookPort, agent.ControlPort)
	case len(args) == 1 && args[0] == "load-command":
		return load(ctx, agent.LauncherPort, agent.AsideHookPort, agent.AsideControlPort)
	case len(args) == 1 && args[0] == "launch":
		return launch(ctx, nil)
	case len(args) >= 1 && args[0] == "supervise":
		return supervise(ctx, args[1:])
	case len(args) == 1 && args[0] == "workbench":
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", loopback(agent.LauncherPort))
		if err != nil {
			return err
		}
		return workbench.Main(agent.UntilOutOfMemory(listener, os.DirFS("/sys/fs/cgroup")), "")
	case len(args) == 1 && args[0] == "volume":
		control, err := listenForController(ctx, agent.ControlPort)
		if err != nil {
			return err
		}
		return agent.Serve(ctx, agent.Port{Listener: control, Handler: agent.NewVolume(agent.VolumeRoot, "", "").Control()})
	case len(args) == 2 && args[0] == "prepare":
		if err := copyProgram(self, args[1]); err != nil {
			return err
		}
		return agent.PrepareVolume(ctx, agent.VolumeRoot)
	case len(args) == 3 && args[0] == "drain":
		return drain(ctx, args[1], args[2])
	case len(args) == 2 && args[0] == "build":
		return build(ctx, args[1])
	case len(args) == 2 && args[0] == "copy":
		return copyProgram(self, args[1])
	case len(args) == 3 && args[0] == "copy":
		if err := copyProgram(self, args[1]); err != nil {
			return err
		}
		return copyProgram(args[2], filepath.Join(filepath.Dir(args[1]), filepath.Base(args[2])))
	default:
		return errors.New(usage)
	}
}

func awaitPolicy(ctx context.Context) error {
	host := os.Getenv(agent.EnvCanary)
	if host == "" {
		return nil
	}
	canary := agent.CanaryAt(host, agent.EgressCanaryPort)
	if os.Getenv(agent.EnvCanaryMayBeOpen) == "" {
		return canary.AwaitRefusal(ctx, policyPatience)
	}
	_ = canary.AwaitRefusal(ctx, blindWait) // the tenant's own rules may be why the port is open
	return ctx.Err()
}

// load serves the pod of a runtime, or of a launcher, which listens on runtimePort.
func load(ctx context.Context, runtimePort, hookPort, controlPort int) error {
	control, err := listenForController(ctx, controlPort)
	if err != nil {
		return err
	}
	hooks, err := listen(ctx, strconv.Itoa(hookPort))
	if err != nil {
		return err
	}
	relayed, err := net.ListenTCP("tcp", &net.TCPAddr{Port: agent.RelayPort})
	if err != nil {
		return err
	}
	relay := agent.NewRelay(relayed)
	loader := agent.NewLoader(loopback(runtimePort), specialize.Dirs{Code: agent.CodeDir, Secrets: "/secrets", Configs: "/configs"}, relay)
	gateway, err := listenForFunction(ctx, loader.Function)
	if err != nil {
		return err
	}
	var volume *agent.Volume
	lastPort := runtimePort // it is open for as long as the function runs
	if os.Getenv(agent.EnvVolume) != "" {
		volume = agent.NewVolume(agent.VolumeRoot, agent.VolumeData, loopback(agent.LauncherPort))
		defer volume.Close()
		loader.SetVolume(volume)
		lastPort = agent.LauncherPort
	}
	var background sync.WaitGroup
	defer background.Wait()
	ctx, cancel := delayEnd(ctx, func(ctx context.Context) {
		if loader.Function() != "" {
			agent.Outlive(ctx, lastPort, 0)
		}
	})
	defer cancel()
	background.Go(func() { relay.Run(ctx) })
	if volume != nil {
		background.Go(func() { volume.Watch(ctx) })
	}
	hookHandler := loader.Hooks(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		agent.Drain{Port: cmp.Or(loader.ProgramPort(), runtimePort), Notice: notice}.ServeHTTP(w, r)
	}))
	return agent.Serve(ctx, gateway,
		agent.Port{Listener: control, Handler: loader.Control()},
		agent.Port{Listener: hooks, Handler: agent.WithPod(os.Getenv(agent.EnvPodUID), hookHandler)})
}

func build(ctx context.Context, dir string) error {
	control, err := listenForController(ctx, agent.ControlPort)
	if err != nil {
		return err
	}
	ports := []agent.Port{{Listener: control, Handler: agent.NewBuilder(dir, os.Environ()).Control()}}
	if router := os.Getenv(agent.EnvGateway); router != "" {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", loopback(agent.GatewayPort))
		if err != nil {
			return err
		}
		proxy := agent.Proxy{Router: router, TokenFile: agent.TokenFile, Function: func() string { return "" }, IsBuild: true}
		ports = append(ports, agent.Port{Listener: listener, Handler: proxy.Before(http.HandlerFunc(agent.NoTenonURL))})
	}
	return agent.Serve(ctx, ports...)
}

// supervise is launch for a runtime.
func supervise(ctx context.Context, runtime []string) error {
	if len(runtime) == 0 {
		runtime = strings.Fields(os.Getenv(agent.EnvRuntime))
	}
	if len(runtime) == 0 {
		return errors.New("a function with a volume needs to know how its runtime starts, and this image does not say; " +
			"use a current image of Tenon's, or put the image's entry point in the Environment's spec.runtime.container.command")
	}
	return launch(ctx, runtime)
}

// launch ends as its command does, which is runtime unless that is nil.
// It keeps its port until then, so that the agent beside it stays too.
func launch(ctx context.Context, runtime []string) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", loopback(agent.LauncherPort))
	if err != nil {
		return err
	}
	launcher := agent.NewLauncher(agent.LauncherPort, agent.CodeDir, os.Environ(), os.Stdout)
	if runtime != nil {
		if err := launcher.StartRuntime(ctx, runtime); err != nil {
			return err
		}
	}
	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	served := make(chan error, 1)
	go func() { served <- agent.Serve(serving, agent.Port{Listener: listener, Handler: launcher.Control()}) }()
	exitCode := launcher.Wait(ctx)
	stop()
	err = <-served
	if exitCode != 0 {
		return agent.ExitError(exitCode)
	}
	return err
}

func drain(ctx context.Context, hookPort, functionPort string) error {
	port, err := strconv.Atoi(functionPort)
	if err != nil {
		return fmt.Errorf("the function's port: %w", err)
	}
	hooks, err := listen(ctx, hookPort)
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.Handle("GET "+agent.DrainPath, agent.Drain{Port: port, Notice: notice})
	own := agent.Port{Listener: hooks, Handler: agent.WithPod(os.Getenv(agent.EnvPodUID), mux)}
	if port == agent.GatewayPort { // the function keeps its port, and has no TENON_URL
		return agent.Serve(ctx, own)
	}
	gateway, err := listenForFunction(ctx, func() string { return os.Getenv(agent.EnvFunction) })
	if err != nil {
		return err
	}
	ctx, cancel := delayEnd(ctx, func(ctx context.Context) { agent.Outlive(ctx, port, afterClose) })
	defer cancel()
	return agent.Serve(ctx, own, gateway)
}

// delayEnd returns a context that outlives ctx: once ctx has ended it calls wait, and it ends when wait returns.
func delayEnd(ctx context.Context, wait func(context.Context)) (context.Context, context.CancelFunc) {
	delayed, cancel := context.WithCancel(context.WithoutCancel(ctx))
	context.AfterFunc(ctx, func() {
		defer cancel()
		wait(delayed)
	})
	return delayed, cancel
}

// listenForFunction serves TENON_URL and the proxy, which nothing outside the pod can reach.
func listenForFunction(ctx context.Context, function func() string) (agent.Port, error) {
	router := os.Getenv(agent.EnvGateway)
	gateway := agent.Gateway(router, agent.TokenFile, function)
	if os.Getenv(agent.EnvNoTenonURL) != "" {
		gateway = http.HandlerFunc(agent.NoTenonURL)
	}
	proxy := agent.Proxy{Router: router, TokenFile: agent.TokenFile, Function: function, Egress: os.Getenv(agent.EnvEgress)}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", loopback(agent.GatewayPort))
	return agent.Port{Listener: listener, Handler: proxy.Before(gateway)}, err
}

func loopback(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }

func listen(ctx context.Context, port string) (net.Listener, error) {
	return new(net.ListenConfig).Listen(ctx, "tcp", ":"+port)
}

func listenForController(ctx context.Context, port int) (net.Listener, error) {
	seed, errSeed := hex.DecodeString(os.Getenv(agent.EnvSeed))
	controller, errController := hex.DecodeString(os.Getenv(agent.EnvController))
	uid := os.Getenv(agent.EnvPodUID)
	if errSeed != nil || errController != nil || len(seed) == 0 || len(controller) != ed25519.PublicKeySize || uid == "" {
		return nil, fmt.Errorf("%s, %s and %s must be as Tenon sets them", agent.EnvSeed, agent.EnvController, agent.EnvPodUID)
	}
	config, err := agent.TLS(agent.PodKey(seed, uid), controller)
	if err != nil {
		return nil, err
	}
	listener, err := listen(ctx, strconv.Itoa(port))
	if err != nil {
		return nil, err
	}
	return tls.NewListener(listener, config), nil
}

// copyProgram stands in for cp, which the agent's image lacks.
func copyProgram(from, to string) error {
	program, err := os.Open(from)
	if err != nil {
		return err
	}
	defer program.Close()
	f, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o755)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, program)
	return errors.Join(err, f.Close())
}
