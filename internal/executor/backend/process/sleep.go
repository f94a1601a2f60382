package process

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/procfs"

	"github.com/tenon-faas/tenon/internal/base/backoff"
	"github.com/tenon-faas/tenon/internal/base/machine"
	"github.com/tenon-faas/tenon/internal/executor/backend"
	"github.com/tenon-faas/tenon/internal/executor/program"
	"github.com/tenon-faas/tenon/internal/executor/runtimes/builders/go/serve"
)

const (
	// An instance is looked at so often, and so far apart, before it counts as being at work.
	idleLooks, idlePause = 3, 50 * time.Millisecond
	// idleAnswerTime is how long a runtime may take to say that it is idle. A call that comes meanwhile waits.
	idleAnswerTime = time.Second
	// kernelMemory is about what the kernel and this process keep for a sandbox.
	kernelMemory = 2 << 20
)

var (
	_ backend.Sleeper = (*instance)(nil)

	errAtWork    = errors.New("it is still at work")
	errConnected = errors.New("it has a connection open, to TENON_URL or to another server")
)

// A sleep is a sandbox's state between a freeze and a thaw.
type sleep struct {
	mu    sync.Mutex    // guards the fields below, and orders a freeze against SIGTERM
	woken chan struct{} // is closed by the thaw; nil while it is awake
	bill  backend.Pausable
	// masters are held until after the thaw; see prefork.go.
	masters []*os.Process
}

// Freeze implements backend.Sleeper.
func (in *instance) Freeze(ctx context.Context) (int64, error) {
	ctx, cancel := in.during(ctx)
	defer cancel()
	if err := in.freezeIfIdle(ctx); err != nil {
		if ctx.Err() == nil && (errors.Is(err, errAtWork) || errors.Is(err, errConnected)) {
			fmt.Fprintln(&in.output, "tenon: the idle instance cannot sleep, and is stopped:", err)
		}
		return 0, err
	}
	return in.keptMemory(), nil
}

func (in *instance) freezeIfIdle(ctx context.Context) error {
	if !in.becomesIdle(ctx) {
		return errAtWork
	}
	err := in.freeze()
	if err == nil && in.isConnected() { // only now, when it can open no other
		err = errConnected
	}
	if err != nil {
		in.Thaw()
	}
	return err
}

func (in *instance) freeze() error {
	in.sleep.mu.Lock()
	defer in.sleep.mu.Unlock()
	if err := errors.Join(in.ctx.Err(), in.terminating.Err()); err != nil {
		return err
	}
	in.sleep.woken = make(chan struct{})
	err := in.group.Load().Freeze()
	if err == nil {
		in.sleep.masters = in.holdMasters()
	}
	if in.sleep.bill != nil {
		in.sleep.bill.PauseBill()
	}
	return err
}

// Thaw implements backend.Sleeper.
func (in *instance) Thaw() {
	in.sleep.mu.Lock()
	defer in.sleep.mu.Unlock()
	if in.sleep.woken == nil {
		return
	}
	if err := in.group.Load().Thaw(); err != nil {
		in.backend.log.Warn("Ending an instance that cannot be thawed", "tenant", in.tenant.Load().Name, "error", err)
		in.cancel()
	}
	if in.sleep.bill != nil {
		in.sleep.bill.ResumeBill()
	}
	in.releaseMasters(in.sleep.masters)
	in.sleep.masters = nil
	close(in.sleep.woken)
	in.sleep.woken = nil
}

// PageOut implements backend.Sleeper.
func (in *instance) PageOut(ctx context.Context) int64 {
	for more := machine.Swap().Free > 0; more && ctx.Err() == nil; {
		more = in.group.Load().PageOut()
	}
	return in.keptMemory()
}

// awaitAwake returns at once, unless the sandbox is frozen. It reports false if ctx has ended.
func (s *sandbox) awaitAwake(ctx context.Context) bool {
	s.sleep.mu.Lock()
	woken := s.sleep.woken
	s.sleep.mu.Unlock()
	if woken != nil {
		select {
		case <-woken:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

// becomesIdle reports whether the instance has no work left from its calls, or soon has none.
// A built-in runtime knows. Of any other code there is only the CPU time to go by.
func (in *instance) becomesIdle(ctx context.Context) bool {
	isBuiltIn := in.command == "" && in.port == 0 && !in.isWorkbench
	if !isBuiltIn {
		return in.stopsComputing(ctx)
	}
	for range idleLooks {
		if in.saysIdle(ctx) {
			return true
		}
		if !backoff.Sleep(ctx, idlePause) {
			break
		}
	}
	return false
}

func (in *instance) stopsComputing(ctx context.Context) bool {
	_, before := in.Measure()
	for range idleLooks {
		if !backoff.Sleep(ctx, idlePause) {
			break
		}
		_, after := in.Measure()
		if after-before <= clockTick {
			return true
		}
		before = after
	}
	return false
}

// saysIdle asks the runtime, which has its socket even if its module listens elsewhere.
func (in *instance) saysIdle(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, idleAnswerTime)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, runtimeURL+"/specialize", http.NoBody)
	if err != nil {
		return false
	}
	req.Header.Set(serve.AskStyle, "?")
	req.Header.Set(serve.AskIdle, "?")
	resp, err := clientVia(func(ctx context.Context) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", in.socket)
	}).Do(req)
	if err != nil {
		return false
	}
	defer resp.Body.Close()
	return resp.Header.Get(serve.AskIdle) == "true"
}

// isConnected reports whether the instance has a connection to anything but itself. The far end would wait for it in vain.
func (in *instance) isConnected() bool {
	if n := in.network.Load(); n != nil {
		return n.Connections() > 0
	}
	return program.IsConnected(in.pid())
}

// keptMemory leaves out the pages of files, which the kernel can take back.
func (in *instance) keptMemory() int64 {
	bytes := int64(kernelMemory)
	for _, text := range in.group.Load().PIDs() {
		pid, _ := strconv.Atoi(text) // the kernel has written it
		if process, err := procfs.NewProc(pid); err == nil {
			status, _ := process.NewStatus() // it is zero if the process has ended
			bytes += int64(status.RssAnon + status.RssShmem)
		}
	}
	pages, _ := in.scratchPages()
	return bytes + int64(pages*os.Getpagesize())
}
