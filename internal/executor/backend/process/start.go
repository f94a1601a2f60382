package process

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tenon-faas/tenon/internal/base/backoff"
	"github.com/tenon-faas/tenon/internal/base/condition"
	"github.com/tenon-faas/tenon/internal/executor/backend"
	"github.com/tenon-faas/tenon/internal/executor/backend/process/cgroup"
	"github.com/tenon-faas/tenon/internal/executor/runtimes"
	"github.com/tenon-faas/tenon/internal/executor/runtimes/builders/go/serve"
	"github.com/tenon-faas/tenon/internal/executor/runtimes/native"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// Start returns an empty instance once its runtime answers. One for a command, or with a volume, has no process yet.
func (b *Backend) Start(ctx context.Context, t *tenant.Tenant, spec backend.Spec) (backend.Instance, error) {
	var in *instance
	var err error
	if spec.Function != nil && (spec.Function.Spec.Command != "" || spec.Function.Spec.Volume != "") {
		in, err = b.startPending(ctx, t, spec)
	} else {
		in, err = b.start(ctx, t, spec, spec.Pooled)
	}
	if err != nil {
		return nil, err
	}
	return in, nil
}

func (b *Backend) newInstance(t *tenant.Tenant, spec backend.Spec) (*instance, error) {
	if err := b.Check(spec.Environment, nil); err != nil {
		return nil, err
	}
	s, err := b.newSandbox(t)
	if err != nil {
		return nil, err
	}
	s.output.hints = hintsFor(s.walls)
	return &instance{sandbox: s, exited: make(chan struct{})}, nil
}

// startPending returns an instance whose process starts with its load.
func (b *Backend) startPending(ctx context.Context, t *tenant.Tenant, spec backend.Spec) (*instance, error) {
	in, err := b.newInstance(t, spec)
	if err != nil {
		return nil, err
	}
	ctx, cancel := in.during(ctx)
	defer cancel()
	if err := in.preparePending(ctx, spec); err != nil {
		in.release()
		return nil, err
	}
	started := t.Go(func(context.Context) { in.supervisePending() })
	if !started {
		in.release()
		return nil, t.Context().Err()
	}
	return in, nil
}

func (in *instance) preparePending(ctx context.Context, spec backend.Spec) error {
	if line := spec.Function.Spec.Command; line != "" {
		return in.prepareCommand(ctx, spec, line)
	}
	j, err := in.prepareRuntime(ctx, spec)
	if err != nil {
		return err
	}
	in.pending = &pendingJob{job: j, launch: make(chan struct{})}
	return in.offerTools(ctx, &in.pending.job, spec.Environment.Spec.Runtime.Image) // for Exec
}

// start starts an instance. With rehearse, which is for one that no call waits for, the runtime
// first serves a made-up call, so that its first real call is quicker.
func (b *Backend) start(ctx context.Context, t *tenant.Tenant, spec backend.Spec, rehearse bool) (*instance, error) {
	in, err := b.newInstance(t, spec)
	if err != nil {
		return nil, err
	}
	return in.startJob(ctx, rehearse, func(ctx context.Context) (job, error) { return in.prepareRuntime(ctx, spec) })
}

// startJob runs the job that prepare returns, and waits until that answers. After a failure the instance is gone.
func (in *instance) startJob(ctx context.Context, rehearse bool, prepare func(context.Context) (job, error)) (*instance, error) {
	t := in.tenant.Load()
	ctx, cancel := in.during(ctx)
	defer cancel()
	j, err := prepare(ctx)
	if err == nil && !t.Go(func(context.Context) { in.supervise(j) }) {
		_ = j.listener.Close() // a custom runtime has none
		err = t.Context().Err()
	}
	if err != nil {
		in.release()
		return nil, err
	}
	if err := in.awaitRuntime(ctx, rehearse); err != nil {
		err = in.explain(ctx, "the runtime", err)
		in.cancel()
		<-in.gone
		return nil, err
	}
	return in, nil
}

// prepareJob returns what a runtime's job and a command's have in common.
func (in *instance) prepareJob(spec backend.Spec) (job, error) {
	env := spec.Environment
	users, err := variables("runtime", env.Name, env.Spec.Runtime.Container, env.Spec.Runtime.PodSpec)
	if err != nil {
		return job{}, err
	}
	for _, v := range spec.Variables {
		users = append(users, v.Name+"="+v.Resolved)
	}
	if err := in.makeDirs("secrets", "configs"); err != nil {
		return job{}, err
	}
	j := job{dir: in.seen("userfunc"), limits: limits(spec), inbound: in.walls.network}
	j.env = slices.Concat([]string{"PYTHONUNBUFFERED=1"}, users, in.gatewayVariables(), []string{"USERFUNCVOL=" + j.dir})
	return j, nil
}

func (in *instance) prepareRuntime(ctx context.Context, spec backend.Spec) (job, error) {
	env := spec.Environment
	j, err := in.prepareJob(spec)
	if err != nil {
		return job{}, err
	}
	if err := in.makeDirs("userfunc"); err != nil {
		return job{}, err
	}
	if command := in.backend.customCommand(env.Spec.Runtime.Image); command != nil {
		err = in.prepareCustom(&j, command)
	} else {
		language, _ := runtimes.ForImage(env.Spec.Runtime.Image, "env")
		err = in.prepareBuiltIn(ctx, &j, language)
	}
	return j, err
}

func (in *instance) prepareBuiltIn(ctx context.Context, j *job, language runtimes.Language) (err error) {
	b := in.backend
	scripts := map[runtimes.Language]string{runtimes.Node: "server.js", runtimes.Python: "tenon_server.py"}
	if script := scripts[language]; script != "" {
		interpreter, err := b.tools.find(ctx, language)
		if err != nil {
			return err
		}
		in.use(j, interpreter)
		sources := in.mount(filepath.Join(b.sources(), string(language)), "/runtime", false)
		j.args = []string{interpreter.program, filepath.Join(sources, script)}
	} else {
		j.args = []string{in.mount(b.self, "/runtime/tenon", false), native.Flag, string(language)}
	}
	j.env = append(j.env, serve.ListenFD+"=3")
	j.listener, in.socket, err = b.sockets.listen(in.id)
	return err
}

// prepareCustom uses TCP, which is all that a runtime written for Fission can
// listen on. The command sees the files that it names, and what lies beside them.
func (in *instance) prepareCustom(j *job, command []string) error {
	program, err := in.backend.tools.lookPath(command[0])
	if err != nil {
		return err
	}
	if in.port, err = in.takePort(); err != nil {
		return err
	}
	port := strconv.Itoa(in.port)
	j.env = append(j.env, "PORT="+port, "RUNTIME_PORT="+port)
	j.args = []string{program}
	for _, arg := range command[1:] {
		j.args = append(j.args, strings.ReplaceAll(arg, "$PORT", port))
		if info, err := os.Stat(arg); err == nil && info.IsDir() {
			in.show(arg)
		} else if err == nil {
			in.show(filepath.Dir(arg), arg)
		}
	}
	in.use(j, installedAt(program))
	return nil
}

// takePort finds a free port that no instance is about to listen on. An instance takes one at most.
func (in *instance) takePort() (int, error) {
	b := in.backend
	for {
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		if err != nil {
			return 0, err
		}
		defer listener.Close() // only at the end, so that each try gives another
		port := listener.Addr().(*net.TCPAddr).Port
		b.mu.Lock()
		taken := b.ports[port]
		b.ports[port] = true
		b.mu.Unlock()
		if !taken {
			in.takenPort = port
			return port, nil
		}
	}
}

func limits(spec backend.Spec) cgroup.Limits {
	list := backend.Limits(spec.Environment, spec.Function)
	return cgroup.Limits{Memory: list.Memory().Value(), MilliCPU: list.Cpu().MilliValue()}
}

func (in *instance) awaitRuntime(ctx context.Context, rehearse bool) error {
	if in.port == 0 {
		// The socket listens already, so this waits for the runtime without polling.
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, runtimeURL+"/healthz", http.NoBody)
		if err != nil {
			return err
		}
		if rehearse {
			req.Header.Set("Tenon-Rehearse", "true")
		}
		resp, err := in.client().Do(req)
		if err != nil {
			return err
		}
		return resp.Body.Close()
	}
	for retry := backoff.Doubling(2*time.Millisecond, 50*time.Millisecond); ; {
		conn, err := in.dial(ctx)
		if err == nil {
			return conn.Close()
		}
		if !backoff.Sleep(ctx, retry.Step()) {
			return fmt.Errorf("nothing listens on $PORT: %w", ctx.Err())
		}
	}
}

// explain finds the cause of a call to the runtime that got no answer.
func (in *instance) explain(ctx context.Context, subject string, err error) error {
	// A dying process closes its connections before its exit can be seen.
	backoff.Sleep(ctx, 5*time.Second)
	select {
	case <-in.exited:
		return in.cause
	default:
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return condition.Errorf(reasonLoadFailed, "%s did not get ready in time%s", subject, in.output.lastWords())
	}
	return fmt.Errorf("wait for %s: %w", subject, err)
}
