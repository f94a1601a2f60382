package workflow

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"time"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/base/backoff"
	"github.com/tenon-faas/tenon/internal/invoke"
	"github.com/tenon-faas/tenon/internal/lease"
	"github.com/tenon-faas/tenon/internal/store"
	"github.com/tenon-faas/tenon/internal/trigger/async"
	"github.com/tenon-faas/tenon/internal/wire"
)

const (
	// mostBreaks is how many deliveries in a row may break off with no step recorded. The pauses between them double from breakPause.
	mostBreaks = 8
	breakPause = 250 * time.Millisecond
	// noticeTime is how long another process may have known of a version that this one does not.
	noticeTime = 5 * time.Second
	// grace is how long a runtime has to report a step's timeout.
	grace = 3 * time.Second
	// maxBody bounds what is read of a report, a reply or a request.
	maxBody = 2 * maxValue
)

var errStuck = errors.New("the code has not answered within its timeout; it may be in an endless loop, or await what is no step")

// Claim is async.Options.ClaimRuns.
func (e *Engine) Claim(lane async.Lane, n int) (deliveries []async.Delivery, next time.Time) {
	// An error has been logged, and the lane is looked at again.
	runs, next, _ := e.opts.Store.ClaimRuns(lane.Tenant.Context(), store.Of(lane.Tenant), lane.Function, n, async.LeaseTime)
	for _, run := range runs {
		deliveries = append(deliveries, courier{e, lane, store.Of(lane.Tenant), run}.deliver)
	}
	return deliveries, next
}

// A courier makes one delivery of a run that has been claimed.
type courier struct {
	*Engine

	lane  async.Lane
	owner store.Tenant
	run   store.Run
}

// A settlement is what is done to a run at the end of a delivery.
type settlement func(journal)

func (c courier) deliver(ctx context.Context) {
	settle := c.attempt(ctx)
	if settle == nil {
		return
	}
	c.lane.Persist(ctx, func(ctx context.Context) error {
		_, err := c.change(ctx, c.owner, c.run.Claim(), 0, func(j journal) error {
			settle(j)
			return nil
		})
		return err
	})
}

// attempt returns nil if a report has settled the run already.
func (c courier) attempt(ctx context.Context) settlement {
	key := lease.Key{Namespace: c.owner.Name, Function: c.run.Function, Version: c.run.Version}
	fn := c.lane.Functions.Get(key.Name())
	if fn == nil || string(c.lane.Functions.VersionUID(key.Name())) != c.run.VersionUID {
		return withoutCode
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	leased, release := async.KeepLease(ctx, c.run, func(ctx context.Context, _ store.Run) (store.Run, error) {
		return c.renew(ctx, fn, stop)
	})
	defer release()

	d, err := c.delivery(leased, fn)
	if errors.Is(err, errDamaged) {
		return func(j journal) { j.fail("%v", err) }
	} else if err != nil {
		return c.postponed(err.Error())
	}
	settle, err := c.call(leased, key, d)
	switch {
	case err == nil:
		return settle
	case errors.Is(context.Cause(ctx), errStuck):
		return broken(errStuck.Error())
	case c.lane.IsBlameless(leased, err):
		return c.postponed("")
	default:
		return broken("the instance has ended, or has cut off its reply")
	}
}

// renew begins the lease anew, and stops a delivery whose code has been silent for longer than any of its steps may take.
func (c courier) renew(ctx context.Context, fn *v1.Function, stop context.CancelCauseFunc) (store.Run, error) {
	renewed, err := c.change(ctx, c.owner, c.run.Claim(), 0, func(j journal) error {
		j.Due = j.Time.Add(async.LeaseTime)
		return nil
	})
	if err != nil {
		return renewed, err
	}
	claimed := c.run.Due.Add(-async.LeaseTime)
	heard := time.UnixMilli(renewed.LastHeard)
	if heard.Before(claimed) {
		heard = claimed.Add(fn.StartTimeout())
	}
	if renewed.Now().Sub(heard) > max(fn.CallTimeout(), renewed.Longest)+grace {
		stop(errStuck)
	}
	return renewed, nil
}

var errDamaged = errors.New("a part of the run's journal is damaged, and cannot be read")

func (c courier) delivery(ctx context.Context, fn *v1.Function) (d delivery, err error) {
	run := c.run
	d = delivery{
		Workflow: run.Function, ID: run.ID, Key: run.Key, Claim: claimOf(run), Input: run.Input,
		TimeoutMs: fn.CallTimeout().Milliseconds(), Seen: run.Endings, Steps: []entry{},
	}
	if run.ID == "" {
		return d, errDamaged
	} else if run.Steps == 0 {
		return d, nil
	}
	steps, err := c.opts.Store.Journal(ctx, c.owner, run)
	for _, step := range steps {
		if step.Kind == "" {
			return d, errDamaged
		} else if step.Number > 0 {
			d.Steps = append(d.Steps, entryOf(step))
		}
	}
	slices.SortStableFunc(d.Steps, byOrder)
	return d, err
}

// call names the call by the run's id, so that the lines of its log are found by that.
func (c courier) call(ctx context.Context, key lease.Key, d delivery) (settlement, error) {
	header := http.Header{"Content-Type": {"application/json"}, invoke.HeaderRun: {d.ID}, invoke.HeaderRequestID: {d.ID}}
	call := invoke.Call{Key: key, Kind: invoke.KindRun, Method: http.MethodPost, Header: header, Body: encode(d)}
	response, err := c.opts.Functions.Do(ctx, call)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxBody))
	if err != nil {
		return nil, err
	}
	return c.judge(response, body), nil
}

// judge decides what follows from the reply to a delivery.
func (c courier) judge(response *http.Response, body []byte) settlement {
	var o outcome
	switch fromRouter := response.Header.Get(invoke.HeaderComponent) != ""; {
	case invoke.Postponed(response, body):
		return c.postponed(causeIn(body))
	case fromRouter:
		return broken(causeIn(body))
	case response.Header.Get(invoke.HeaderRun) == "":
		return func(j journal) {
			j.fail("function %q is no workflow: it has answered %d as to any call; have it export `workflow`",
				j.Function, response.StatusCode)
		}
	case response.StatusCode == http.StatusNoContent:
		return nil
	case response.StatusCode == http.StatusServiceUnavailable: // Its reports have not got through.
		return c.postponed("")
	case response.StatusCode != http.StatusOK || json.Unmarshal(body, &o) != nil:
		return broken(fmt.Sprintf("its runtime has answered %d: %.500s", response.StatusCode, body))
	}
	return func(j journal) { j.finish(o) }
}

// causeIn reads a router's own reply.
func causeIn(body []byte) string {
	var failure struct{ Reason, Message string }
	_ = json.Unmarshal(body, &failure) // an empty cause will do
	return fmt.Sprintf("%.*s", maxMessage, strings.TrimSuffix(failure.Reason+": "+failure.Message, ": "))
}

// postponed is for a delivery that has failed through no fault of the run's. It is repeated for as long as it takes.
func (c courier) postponed(cause string) settlement {
	pause := c.lane.Pause()
	return func(j journal) {
		j.Error = cause
		j.release(wire.RunRunning, j.Time.Add(pause))
	}
}

// withoutCode is for a run whose version or function is gone. At first, this router may only have yet to hear of it.
func withoutCode(j journal) {
	j.Breaks++
	if j.Breaks <= 2 || j.Time.Sub(j.Started) < noticeTime {
		j.release(wire.RunRunning, j.Time.Add(time.Second))
		return
	}
	j.fail("the code that the run was started on, %s, has been deleted; `tenon workflow retry --live` moves the run to the live version",
		cmp.Or(j.Version, j.Function))
}

// broken is for a delivery that has ended with its instance. That uses up no retry of a step, since another run may be to blame.
func broken(cause string) settlement {
	return func(j journal) {
		j.Breaks++
		if j.Breaks >= mostBreaks {
			j.fail("the run has broken off %d times in a row, with %d steps recorded: %s", j.Breaks, j.Endings, cause)
			return
		}
		pause := backoff.Delay(breakPause, time.Minute, j.Breaks-1)
		j.Error = cause
		j.release(wire.RunRunning, j.Time.Add(pause/2+rand.N(pause))) // so that runs which broke together do not meet again
	}
}
