package process

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tenon-faas/tenon/internal/base/condition"
	"github.com/tenon-faas/tenon/internal/base/egress"
	"github.com/tenon-faas/tenon/internal/executor/backend"
	"github.com/tenon-faas/tenon/internal/executor/backend/process/cgroup"
	"github.com/tenon-faas/tenon/internal/executor/backend/process/confine"
	"github.com/tenon-faas/tenon/internal/executor/backend/process/network"
	"github.com/tenon-faas/tenon/internal/executor/backend/process/volumestore"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// A sandbox is one tree of processes and its directory, from before the first
// starts until all is removed. Its owner calls run at most once, then release.
type sandbox struct {
	gauge

	backend *Backend
	tenant  atomic.Pointer[tenantState] // changes only when a spare is assigned
	id, dir string
	mounts  []confine.Mount
	output  output
	walls   walls
	sleep   sleep
	// inMemory are its directories in the scratch space.
	inMemory []string
	scratch  atomic.Pointer[os.File] // that space's root, once run has begun
	network  atomic.Pointer[network.Network]
	group    atomic.Pointer[cgroup.Group] // once run has begun
	exceeded string                       // the bound that it failed at, once run has returned
	// disk is what it has of its tenant's share, and unwritten the part of that which is still to be written.
	disk      atomic.Int64
	unwritten int64
	builds    atomic.Bool // it writes to its tenant's cache too
	overfull  atomic.Bool // it was ended for what it had written

	function atomic.Pointer[string]       // the name in the catalog of what it runs, once it is loaded
	narrowed atomic.Pointer[egress.Rules] // nil unless it has asked for less than its tenant may reach

	volume  atomic.Pointer[volumestore.Claim] // nil unless it has one
	spawner *spawner                          // nil unless more commands can start in it; set before run

	ctx    context.Context // ends when the processes are to
	cancel context.CancelFunc
	gone   chan struct{}

	terminating context.Context // ends when the job is to get SIGTERM
	terminate   context.CancelFunc
}

// A job is what a sandbox runs. Its paths are those that the process sees.
type job struct {
	args, env []string // of two variables with one name, the later counts
	dir       string
	bins      []string // come first on PATH
	listener  *os.File // becomes descriptor 3, and is closed
	limits    cgroup.Limits
	inbound   bool // the server connects to its loopback
	// signalsAll has SIGTERM go to all of its process group, since a shell or a launcher may not pass it on.
	signalsAll bool
	// outlastsBounds keeps it from being ended for staying at one, since it has files that its user would lose.
	outlastsBounds bool
}

func newID() string { return strings.ToLower(rand.Text()[:13]) }

func (b *Backend) newSandbox(t *tenant.Tenant) (*sandbox, error) {
	state, err := b.stateOf(t)
	if err != nil {
		return nil, err
	}
	s := &sandbox{backend: b, id: newID(), walls: b.wallsFor(t), gone: make(chan struct{})}
	s.dir = filepath.Join(b.dir, s.id)
	if err := os.Mkdir(s.dir, 0o700); err != nil {
		return nil, err
	}
	s.ctx, s.cancel = context.WithCancel(t.Context())
	s.terminating, s.terminate = context.WithCancel(context.Background())
	state.add(s)
	return s, nil
}

// during returns a context that also ends with the sandbox.
func (s *sandbox) during(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(s.ctx, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

// markName is a variable that has the tenant and the sandbox, as the process began. A runtime gets it again with its function.
const markName = "TENON_INSTANCE"

func (s *sandbox) mark() string { return s.tenant.Load().Name + "/" + s.id }

// run returns once the job has ended, with all its children. Cancelling kills it.
func (s *sandbox) run(j job) error {
	defer j.listener.Close()
	spec, err := s.spec(j)
	if err != nil {
		return err
	}
	handover, err := s.addWalls(spec.View, j)
	if err != nil {
		return err
	}
	defer handover.close()
	wake, requests := s.spawner.offer(&spec)
	disk := s.offerDisk(spec.View)
	helper, err := confine.NewHelper(spec.View)
	if err != nil {
		return err
	}
	cmd := &exec.Cmd{
		Path: helper.Path, Args: helper.Args, SysProcAttr: helper.Attr,
		Env: []string{markName + "=" + s.mark()}, Stdout: &s.output, Stderr: &s.output,
		ExtraFiles: []*os.File{j.listener, handover.theirs, wake, requests, disk},
		WaitDelay:  time.Second, // for a child of an unconfined job that has left its group
	}
	lifeline, err := cmd.StdinPipe()
	if err != nil {
		return err
	}

	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := cmd.Start(); err != nil {
		return err
	}
	_ = j.listener.Close() // so that calls are refused once the process has gone
	s.spawner.started()
	s.begin(cmd.Process.Pid)
	defer context.AfterFunc(s.ctx, func() {
		s.Measure() // the kernel does not add up the times of a tree that is killed
		_ = errors.Join(cmd.Process.Kill(), lifeline.Close())
	})()
	limits := s.walls.capped(j.limits)
	group, failed := s.limit(cmd.Process.Pid, limits)
	if claim := s.volume.Load(); claim != nil && failed == nil {
		failed = claim.Started(cmd.Process.Pid)
	}
	if failed == nil {
		_ = json.NewEncoder(lifeline).Encode(spec) // if the helper has died, Wait says why
		failed = s.takeOver(handover)
	}
	if failed != nil {
		_ = cmd.Process.Kill()
	}
	defer context.AfterFunc(s.terminating, func() { s.signalJob(j, cmd.Process.Pid, lifeline) })()
	stopWatching := s.watchBounds(group, limits, func() {
		if !j.outlastsBounds {
			_ = cmd.Process.Kill() // it may have ended by itself
		}
	})
	stopWatchingVolume := s.watchVolume(cmd.Process)

	err = cmd.Wait()
	_ = group.Thaw() // with no PID namespace, it is one of the processes that ends the others
	s.end(cmd.ProcessState)
	bound := stopWatching()
	volumeFull := stopWatchingVolume()
	if errors.Is(err, exec.ErrWaitDelay) {
		err = nil
	} else if err != nil && bound != "" {
		err = fmt.Errorf("%w, %s", err, bound)
		s.exceeded = bound
	}
	s.report(group.Remove())
	return cmp.Or(failed, volumeFull, err)
}

// failure explains what run returned, with the process's last words. It is a
// Problem if the job itself was at fault.
func (s *sandbox) failure(subject string, err error) error {
	return s.failureIn(subject, err, func(how string) string { return subject + " ended (" + how + ")" })
}

// failureIn is failure in the words of ended.
func (s *sandbox) failureIn(subject string, err error, ended func(how string) string) error {
	if condition.IsProblem(err) {
		return err
	}
	if err == nil {
		err = errors.New("exit status 0")
	} else if _, ran := errors.AsType[*exec.ExitError](err); !ran {
		return fmt.Errorf("run %s: %w", subject, err)
	}
	reason := reasonExited
	if strings.HasPrefix(s.exceeded, "out of memory") {
		reason = backend.OutOfMemory
	}
	return condition.Errorf(reason, "%s%s", ended(err.Error()), s.output.lastWords())
}

func (s *sandbox) release() {
	s.cancel()
	if n := s.network.Load(); n != nil {
		n.Close()
	}
	_ = s.scratch.Load().Close() // it may have none
	s.spawner.close()
	if claim := s.volume.Swap(nil); claim != nil {
		s.report(claim.Release())
	}
	s.report(errors.Join(s.output.close(), removeAll(s.dir)))
	s.tenant.Load().disk.Add(-s.disk.Load())
	s.tenant.Load().remove(s)
	close(s.gone)
}

func (s *sandbox) report(err error) {
	if err != nil {
		s.backend.log.Warn("Cannot clean up after a process", "tenant", s.tenant.Load().Name, "error", err)
	}
}

// wait returns once the sandbox has been released.
func (s *sandbox) wait(ctx context.Context) error {
	select {
	case <-s.gone:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
