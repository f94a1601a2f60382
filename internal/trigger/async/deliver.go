package async

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/tenon-faas/tenon/internal/base/backoff"
	"github.com/tenon-faas/tenon/internal/invoke"
	"github.com/tenon-faas/tenon/internal/store"
)

const (
	// noticeTime is how long another router may have known of a version that this one does not.
	noticeTime = 5 * time.Second
	// longestAttempt bounds a function that streams. The router bounds any other by its timeout.
	longestAttempt = 24 * time.Hour
)

// deliver makes one attempt at a claimed call, and records it.
func (s *tenantState) deliver(ctx context.Context, c store.Call) {
	leased, release := KeepLease(ctx, c, s.renew)
	defer release()
	e := decode[Envelope](c.Request)
	var request *http.Request
	if e != nil && e.Version == formatVersion {
		attempt, cancel := context.WithTimeout(leased, longestAttempt)
		defer cancel()
		request, _ = s.request(attempt, c, e) // nil if what is stored makes none
	}
	var out outcome
	if request == nil {
		c = unattempted(c, reasonUnreadable)
	} else if dead, ok := e.giveUp(c, s.lacksVersion(e), c.Now()); ok {
		c = dead
	} else {
		out = s.attempt(request, e)
		c = e.afterAttempt(c, out, c.Now())
		if out.postponed {
			s.pause(c.Function)
		} else if c.State == store.Queued {
			s.retried.Add(1)
		}
	}
	s.settle(ctx, c, s.destination(c, e, out.reply))
}

// briefOf returns a stored reply without its body, or nil if it has none.
func briefOf(stored []byte) []byte {
	reply := decode[storedReply](stored)
	if reply == nil || len(reply.Body) == 0 {
		return nil
	}
	return encode(storedReply{Status: reply.Status, Truncated: true})
}

func (s *tenantState) request(ctx context.Context, c store.Call, e *Envelope) (*http.Request, error) {
	call := e.call()
	call.Namespace = s.tenant.Name
	call.Header.Set(invoke.HeaderID, idPrefix+c.ID)
	call.Header.Set(invoke.HeaderRequestID, e.requestID(c))
	call.Header.Set("X-Fission-Invocation-Attempt", strconv.Itoa(c.Attempts))
	call.Header.Set("X-Fission-Invocation-Depth", strconv.Itoa(e.Depth))
	return s.queue.opts.Functions.Request(ctx, call)
}

func (s *tenantState) attempt(request *http.Request, e *Envelope) outcome {
	if s.functions.Get(e.Function) == nil || s.lacksVersion(e) {
		text := fmt.Appendf(nil, "%s has been deleted", cmp.Or(e.FunctionVersion, "the function "+e.Function))
		return outcome{reply: storedReply{Status: http.StatusNotFound, ContentType: "text/plain", Body: text}, postponed: true}
	}
	response, err := s.queue.opts.Functions.RoundTrip(request)
	var out outcome
	if err == nil {
		defer response.Body.Close()
		out, err = readOutcome(response, e.replyLimit())
	}
	if err != nil {
		return outcome{postponed: s.isBlameless(request.Context(), err)}
	}
	return out
}

// isBlameless reports whether an attempt got no reply for a reason of Tenon's own.
func (s *tenantState) isBlameless(attempt context.Context, err error) bool {
	cutOff := s.isClosed() || s.tenant.Context().Err() != nil || errors.Is(context.Cause(attempt), errLeaseLost)
	return cutOff || errors.Is(err, invoke.ErrNotSent)
}

// readOutcome reads a reply to its end, since the function may be at work until then. It keeps limit bytes of the body.
func readOutcome(response *http.Response, limit int64) (outcome, error) {
	body, err := io.ReadAll(io.LimitReader(response.Body, limit))
	if err != nil {
		return outcome{}, err
	}
	rest, err := io.Copy(io.Discard, response.Body)
	if err != nil {
		return outcome{}, err
	}
	contentType := fmt.Sprintf("%.200s", response.Header.Get("Content-Type"))
	return outcome{
		reply:      storedReply{Status: response.StatusCode, ContentType: contentType, Body: body, Truncated: rest > 0},
		retryAfter: response.Header.Get("Retry-After"),
		postponed:  invoke.Postponed(response, body),
	}, nil
}

// persist keeps trying a commit while the store is down, so that work which is done is not done again.
// If it gives up, another router has the work, or will when its lease ends.
func (s *tenantState) persist(ctx context.Context, commit func(context.Context) error) (done bool) {
	retry := backoff.Doubling(100*time.Millisecond, time.Second)
	for {
		err := commit(context.WithoutCancel(ctx))
		if err == nil {
			return true
		}
		if errors.Is(err, store.ErrClaimLost) || errors.Is(err, store.ErrStatement) || s.isClosed() || !backoff.Sleep(ctx, retry.Step()) {
			return false
		}
	}
}

// settle records an attempt.
func (s *tenantState) settle(ctx context.Context, c store.Call, then store.Sequel) {
	if !s.persist(ctx, func(ctx context.Context) error { return s.queue.opts.Store.Settle(ctx, store.Of(s.tenant), c, then) }) {
		return
	}
	switch c.State {
	case store.Succeeded:
		s.succeeded.Add(1)
	case store.Failed:
		s.failed.Add(1)
	default:
		if left := c.Due.Sub(c.Now()); left <= pollInterval {
			s.claims.AddAfter(c.Function, left)
		}
	}
	if then.Call != nil {
		s.wake(then.Call.Function)
	}
}
