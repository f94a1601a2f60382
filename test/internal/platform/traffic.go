package platform

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// Traffic is a steady series of calls, each of which must answer 200.
type Traffic struct {
	p       *Platform
	stop    func()
	calls   atomic.Int64
	replies []Reply
}

// KeepCalling calls a path, one call after another, until Stop or the end of the
// test. It returns after the first. A call that fails fails the test.
func (c Caller) KeepCalling(path string) *Traffic {
	c.p.t.Helper()
	ctx, cancel := context.WithCancel(c.p.t.Context())
	var wg sync.WaitGroup
	traffic := &Traffic{p: c.p, stop: func() { cancel(); wg.Wait() }}
	c.p.t.Cleanup(traffic.stop)
	wg.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(25 * time.Millisecond) {
			reply, err := c.try(context.WithoutCancel(ctx), Request{Path: path})
			if err != nil || reply.Status != http.StatusOK {
				c.p.t.Errorf("steady call %d to %s%s: %v, error %v", len(traffic.replies)+1, c.host, path, reply, err)
				traffic.calls.Store(-1)
				return
			}
			traffic.replies = append(traffic.replies, reply)
			traffic.calls.Add(1)
		}
	})
	traffic.awaitCalls(1)
	return traffic
}

// Stop waits for one more whole call, ends the traffic, and returns the replies in order.
func (s *Traffic) Stop() []Reply {
	s.p.t.Helper()
	s.awaitCalls(s.calls.Load() + 2)
	s.stop()
	return s.replies
}

func (s *Traffic) awaitCalls(want int64) {
	s.p.t.Helper()
	s.p.Eventually("a steady call", func() error {
		switch calls := s.calls.Load(); {
		case calls < 0: // one has failed, and said why
			s.p.t.FailNow()
		case calls < want:
			return errors.New("none has ended")
		}
		return nil
	})
}

// Burst makes n calls to a path at once, and returns their replies.
func (c Caller) Burst(path string, n int) []Reply {
	c.p.t.Helper()
	replies, errs := make([]Reply, n), make([]error, n)
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { replies[i], errs[i] = c.Try(Request{Path: path}) })
	}
	wg.Wait()
	c.p.must(errors.Join(errs...))
	return replies
}

// Begin makes a call in the background, and returns a way to wait for its reply.
func (c Caller) Begin(path string) (wait func() Reply) {
	var (
		wg    sync.WaitGroup
		reply Reply
		err   error
	)
	wg.Go(func() { reply, err = c.Try(Request{Path: path}) })
	c.p.t.Cleanup(wg.Wait)
	return func() Reply {
		c.p.t.Helper()
		wg.Wait()
		c.p.must(err)
		return reply
	}
}

// Count says how many of the replies have each value of key, such as Reply.Instance.
func Count[K comparable](replies []Reply, key func(Reply) K) map[K]int {
	counts := map[K]int{}
	for _, reply := range replies {
		counts[key(reply)]++
	}
	return counts
}

// A Call is one that has reached a Probe, and is running there.
type Call struct {
	// Reply has the status and the headers.
	Reply

	p    *Platform
	body io.ReadCloser
}

// Hold starts a call to a Probe that takes d, and returns once it is running.
func (c Caller) Hold(path string, d time.Duration) *Call {
	c.p.t.Helper()
	resp, err := c.send(c.p.t.Context(), Request{Path: fmt.Sprintf("%s?hold=%d", path, d.Milliseconds())}) //nolint:bodyclose // the Call closes it
	c.p.must(err)
	call := &Call{Reply: Reply{Status: resp.StatusCode, Header: resp.Header}, p: c.p, body: resp.Body}
	c.p.t.Cleanup(call.HangUp)
	if call.Status != http.StatusOK {
		reply, _ := call.Wait()
		c.p.t.Fatalf("%s%s answered %v, want 200", c.host, path, reply)
	}
	return call
}

// Wait returns the whole reply, or an error if the call was cut off.
func (c *Call) Wait() (Reply, error) {
	body, err := io.ReadAll(c.body)
	return Reply{Status: c.Status, Header: c.Header, Body: string(body)}, err
}

// Expect waits for the call, which must end with exactly this body.
func (c *Call) Expect(body string) {
	c.p.t.Helper()
	if reply, err := c.Wait(); err != nil || reply.Body != body {
		c.p.t.Fatalf("the call in flight ended with %v and error %v, want %q", reply, err, body)
	}
}

// HangUp ends the call from the client's side.
func (c *Call) HangUp() { _ = c.body.Close() }
