package sandbox

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/base/work"
	"github.com/tenon-faas/tenon/internal/executor"
	"github.com/tenon-faas/tenon/internal/executor/backend"
	"github.com/tenon-faas/tenon/internal/executor/workbench"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/usage"
	"github.com/tenon-faas/tenon/internal/wire"
)

const (
	// A sandbox falls asleep so long after its last request. One that is still at work is looked at again after as long.
	idleTime = time.Second
	// transferTime bounds the reading or writing of one file.
	transferTime = 15 * time.Minute
	// exitLag is how long a backend may take to say why an instance has ended.
	exitLag = 15 * time.Second
)

// Files are those of one sandbox. A path may be relative to its work directory.
type Files interface {
	ReadFile(ctx context.Context, path string) (io.ReadCloser, error)
	WriteFile(ctx context.Context, path string, content io.Reader) error
	Remove(ctx context.Context, path string) error
	List(ctx context.Context, path string) ([]workbench.Entry, error)
}

// A box is the instance of a sandbox, or of one exec.
type box struct {
	*executor.Sandbox

	tenant    *tenant.Tenant
	meter     *usage.Meter
	owner     wire.Identity
	described wire.Sandbox // is zero for an exec
	variables []string     // of all its commands
	notices   notices

	idle chan struct{} // is sent to when its last request has ended
	turn sync.Mutex    // is held while it falls asleep or wakes, and comes before mu

	mu        sync.Mutex // guards the fields below
	requests  int
	asleep    bool
	stayAwake context.CancelFunc // ends an attempt to fall asleep
}

func (b *box) describe() wire.Sandbox {
	b.mu.Lock()
	defer b.mu.Unlock()
	described := b.described
	switch {
	case b.requests > 0:
		described.State = "running"
	case b.asleep:
		described.State = "asleep"
	default:
		described.State = "idle"
	}
	return described
}

// ended returns the problem for a request to a sandbox that has ended, or nil.
func (b *box) ended() error {
	if b.Context().Err() == nil {
		return nil
	}
	return errEnded(context.Cause(b.Context()))
}

// live has a sandbox sleep between its requests, and returns when it has ended.
func (b *box) live(lifetime time.Duration) {
	ctx := b.Context()
	if b.owner.Role == v1.RoleExec {
		var cancel context.CancelFunc
		ctx, cancel = work.While(ctx, b.owner.Valid)
		defer cancel()
	}
	limit := time.NewTimer(lifetime)
	defer limit.Stop()
	drowsy := time.NewTimer(idleTime)
	defer drowsy.Stop()
	for {
		select {
		case <-b.idle:
			drowsy.Reset(idleTime)
		case <-drowsy.C:
			if b.MaySleep && !b.fallAsleep(ctx) {
				drowsy.Reset(idleTime)
			}
		case <-limit.C:
			b.Close(lifetimeOver(lifetime))
		case <-ctx.Done():
			b.Close(errRevoked) // unless it has ended for another reason
			return
		}
	}
}

// fallAsleep freezes the sandbox, unless it has a request, computes or has a connection open.
func (b *box) fallAsleep(ctx context.Context) bool {
	sleeper := b.Sandbox.Sandbox.(backend.Sleeper)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if !b.freeze(ctx, cancel, sleeper) {
		return false
	}
	sleeper.PageOut(ctx)
	return true
}

func (b *box) freeze(ctx context.Context, cancel context.CancelFunc, sleeper backend.Sleeper) bool {
	b.turn.Lock()
	defer b.turn.Unlock()
	b.mu.Lock()
	busy, asleep := b.requests > 0, b.asleep
	b.stayAwake = cancel
	b.mu.Unlock()
	if busy || asleep {
		return asleep
	}
	_, err := sleeper.Freeze(ctx)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.asleep = err == nil
	return b.asleep
}

// use wakes the sandbox for a request, whose context then ends with the sandbox too.
func (b *box) use(ctx context.Context, request func(context.Context) error) error {
	if err := b.enter(); err != nil {
		return err
	}
	defer b.leave()
	b.wake()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(b.Context(), cancel)()
	return request(ctx)
}

func (b *box) enter() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.requests == workbench.MaxCommands {
		return wire.Problemf(http.StatusTooManyRequests, "the sandbox has %d requests open; wait for one to end", workbench.MaxCommands)
	}
	b.requests++
	if b.stayAwake != nil {
		b.stayAwake()
	}
	return nil
}

func (b *box) wake() {
	b.turn.Lock()
	defer b.turn.Unlock()
	b.mu.Lock()
	asleep := b.asleep
	b.asleep = false
	b.mu.Unlock()
	if asleep {
		b.Sandbox.Sandbox.(backend.Sleeper).Thaw()
	}
}

func (b *box) leave() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.requests--
	select {
	case b.idle <- struct{}{}:
	default:
	}
}

// explain turns an error of the workbench into what the caller is told.
func (b *box) explain(err error) error {
	if refusal, ok := errors.AsType[*workbench.Refusal](err); ok {
		return wire.Problemf(refusal.Status, "%s", refusal.Message)
	}
	if ended := b.ended(); err != nil && ended != nil {
		return ended
	}
	return err
}

// awaitEnd is for a sandbox whose workbench has stopped answering. It returns once the sandbox has ended, or ctx has.
func (b *box) awaitEnd(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-b.Context().Done():
	case <-time.After(exitLag):
		b.Close(errors.New("its own code has stopped the program that runs its commands"))
	}
}
