package process

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/tenon-faas/tenon/internal/base/condition"
	"github.com/tenon-faas/tenon/internal/executor/backend"
	"github.com/tenon-faas/tenon/internal/executor/program"
	"github.com/tenon-faas/tenon/internal/executor/specialize"
	"github.com/tenon-faas/tenon/internal/lease"
)

const runtimeURL = "http://runtime"

// An instance is a sandbox that runs a runtime, or a command.
type instance struct {
	*sandbox

	callerKey string // its key in the Backend's callers
	socket    string // where a built-in runtime listens
	port      int    // where a custom one does
	// innerPort is the way to port, if that is in a network of its own.
	innerPort atomic.Pointer[listener]

	command     string                   // its line; "" if it runs a runtime
	oneOff      bool                     // it is a Runner's
	isWorkbench bool                     // it runs whatever commands it is sent
	pending     *pendingJob              // nil if its process starts before its load
	programPort uint16                   // $PORT, for a command
	takenPort   int                      // its key in the Backend's ports
	listener    atomic.Pointer[listener] // set once a program listens

	loaded, stopped atomic.Bool
	grace           atomic.Int64 // a time.Duration; 0 until a function has loaded
	loading         sync.Mutex   // keeps the directory and the output until Load is done with them
	tree            *tree        // its code, if that is to be kept; guarded by loading
	shared          *tree        // its code, if others may have that too; guarded by loading

	mu        sync.Mutex // orders OnExit against the exit
	exited    chan struct{}
	cause     error // set before exited is closed
	observers []func(error)
}

func (in *instance) ID() string { return in.id }

func (in *instance) Addr() string {
	if in.IsProgram() || in.hasInnerPort() {
		return lease.ViaBackend + in.id
	}
	if in.socket != "" {
		return "unix:" + in.socket
	}
	return net.JoinHostPort("127.0.0.1", strconv.Itoa(in.port))
}

// IsProgram implements backend.Program.
func (in *instance) IsProgram() bool { return in.listener.Load() != nil }

// Proof is zero. No other instance ever gets the same socket, and the one router hears of an exit at once.
func (*instance) Proof() lease.Proof { return lease.Proof{} }

// TakesVariables is true of the built-in runtimes, and of a command.
func (in *instance) TakesVariables(context.Context) bool { return in.port == 0 }

// supervise runs the job, and cleans up after it.
func (in *instance) supervise(j job) { in.finish(in.run(j)) }

// finish tells of the instance's end, given what run has returned, and releases it.
func (in *instance) finish(err error) {
	if in.ctx.Err() != nil && in.grace.Load() > 0 {
		fmt.Fprintln(&in.output, backend.CutNotice)
	}
	switch {
	case in.ctx.Err() != nil:
		in.cause = fmt.Errorf("the instance was stopped: %w", in.ctx.Err())
	case in.command != "" && !in.IsProgram():
		in.cause = in.failureIn("the command", err, func(how string) string { return program.Ended(in.command, how) })
	case in.isWorkbench:
		in.cause = in.failure("its first process", err)
	case in.loaded.Load():
		in.cause = in.failure("the function's process", err)
	default:
		in.cause = in.failure("the runtime", err)
	}
	in.mu.Lock()
	close(in.exited)
	observers := in.observers
	in.mu.Unlock()
	in.cancel()
	for _, f := range observers {
		in.OnExit(f)
	}
	in.release()
}

func (in *instance) release() {
	in.loading.Lock()
	defer in.loading.Unlock()
	in.backend.callers.Delete(in.callerKey)
	for _, l := range []*listener{in.innerPort.Load(), in.listener.Load()} {
		if l != nil {
			l.close()
		}
	}
	if in.pending != nil {
		_ = in.pending.job.listener.Close() // it is open only if a runtime never started
	}
	if in.socket != "" {
		in.report(os.Remove(in.socket))
	}
	in.backend.mu.Lock()
	delete(in.backend.ports, in.takenPort)
	in.backend.mu.Unlock()
	in.endLending()
	in.keepUnpacked()
	in.leaveShared()
	in.sandbox.release()
}

func (in *instance) OnExit(f func(cause error)) {
	in.mu.Lock()
	select {
	case <-in.exited:
		in.mu.Unlock()
		if !in.stopped.Load() {
			f(in.cause)
		}
	default:
		in.observers = append(in.observers, f)
		in.mu.Unlock()
	}
}

// Stop kills at once.
func (in *instance) Stop(ctx context.Context) error {
	if in.ctx.Err() == nil {
		in.stopped.Store(true)
	}
	in.cancel()
	return in.wait(ctx)
}

func (in *instance) Load(ctx context.Context, load backend.Load) error {
	if in.loaded.Swap(true) {
		return errors.New("the instance has been given a function already")
	}
	ctx, cancel := in.during(ctx)
	defer cancel()
	var err error
	if in.command != "" {
		err = in.loadCommand(ctx, load)
	} else {
		err = in.loadRuntime(ctx, load)
	}
	if err == nil {
		in.grace.Store(int64(backend.Grace(load.Function)))
	}
	return loadFailure(err)
}

// loadFailure makes a Problem of an error that is the fault of the user's archive or code.
func loadFailure(err error) error {
	if specialize.IsUsers(err) {
		return condition.Errorf(reasonLoadFailed, "%v", err)
	}
	return err
}

func (in *instance) loadRuntime(ctx context.Context, load backend.Load) error {
	request, err := load.Request()
	if err != nil {
		return err
	}
	request.Settings.OwnNetwork = in.walls.network
	if in.TakesVariables(ctx) {
		request.Variables[markName] = in.mark()
	}
	if err := in.place(ctx, load, request, load.Name()); err != nil {
		return err
	}
	if in.pending != nil {
		if err := in.startWithVolume(ctx, load, &request); err != nil {
			return err
		}
	} else if load.Function.Spec.Volume != "" {
		return errors.New("an instance that was started for no function cannot have a volume")
	}
	request.Settings.CodeCache = in.keepsCodeCache()
	listens, err := specialize.Call(ctx, in.client(), runtimeURL, in.seen("userfunc"), request)
	if err == nil {
		in.keepCodeCache(ctx)
	}
	switch {
	case err != nil && !specialize.IsUsers(err):
		return in.explain(ctx, "the function", err)
	case err != nil || listens == "":
		return err
	}
	return in.serveModule(ctx, listens)
}

// place lays out the code, if the load has any, and the files. caller is the instance's function at TENON_URL, or "" to keep that closed.
func (in *instance) place(ctx context.Context, load backend.Load, request specialize.Request, caller string) error {
	in.loading.Lock()
	defer in.loading.Unlock()
	if err := in.ctx.Err(); err != nil {
		return fmt.Errorf("the instance ended before it was loaded: %w", err)
	}
	in.function.Store(new(load.Name()))
	if caller != "" {
		in.openGateway(caller)
	}
	in.output.hide(request)
	if load.Output != nil {
		log := load.Output(in.id)
		if billed, ok := log.(backend.Billed); ok {
			billed.BillBy(in)
		}
		in.sleep.bill, _ = log.(backend.Pausable) // no freeze comes before the load has ended
		in.output.sendTo(log)
	}
	dirs := specialize.Dirs{Code: in.own("userfunc"), Secrets: in.own("secrets"), Configs: in.own("configs")}
	treeID := codeKey(in.treeID(load))
	defer in.lendTree()
	if load.Code == nil || in.takeUnpacked(treeID) {
		return specialize.PlaceFiles(dirs, request)
	}
	code, err := load.Code(ctx)
	if err != nil {
		return err
	}
	defer code.Close()
	defer in.written()
	request.Limits.Reserve = in.reserveDisk
	if err := specialize.Place(ctx, dirs, request, reservingReader{code, in.sandbox}); err != nil {
		return err
	}
	if err := makeMountPoint(dirs.Code, request.CodeName(), load.Function); err != nil {
		return err
	}
	in.noteUnpacked(treeID)
	return nil
}

func (in *instance) dial(ctx context.Context) (net.Conn, error) {
	if l := in.listener.Load(); l != nil {
		return l.dial(ctx)
	}
	if in.hasInnerPort() {
		if err := in.reachInnerPort(); err != nil {
			return nil, err
		}
		return in.innerPort.Load().dial(ctx)
	}
	if path, ok := strings.CutPrefix(in.Addr(), "unix:"); ok {
		return new(net.Dialer).DialContext(ctx, "unix", path)
	}
	return new(net.Dialer).DialContext(ctx, "tcp", in.Addr())
}

func (in *instance) client() *http.Client { return clientVia(in.dial) }

func clientVia(dial func(context.Context) (net.Conn, error)) *http.Client {
	return &http.Client{Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext:       func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) },
	}}
}
