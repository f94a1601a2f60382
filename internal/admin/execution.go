package admin

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tenon-faas/tenon/internal/admin/idempotency"
	"github.com/tenon-faas/tenon/internal/base/backoff"
	"github.com/tenon-faas/tenon/internal/base/reply"
	"github.com/tenon-faas/tenon/internal/executor/sandbox"
	"github.com/tenon-faas/tenon/internal/wire"
)

// heartbeat is how often a stream that has nothing to say shows the proxies on its way that it lives.
const heartbeat = 15 * time.Second

// An executionHandler runs code. whole and streamed make its two routes.
type executionHandler[I any] func(ctx context.Context, in *I, out sandbox.Output) (wire.ExecutionResult, error)

// whole answers once the code has ended.
func whole[I any](run executionHandler[I]) func(context.Context, *I) (*body[wire.ExecutionResult], error) {
	return func(ctx context.Context, in *I) (*body[wire.ExecutionResult], error) {
		var stdout, stderr strings.Builder
		result, err := run(ctx, in, sandbox.Output{Stdout: &stdout, Stderr: &stderr, Begin: func() error { return idempotency.BeginOnce(ctx) }})
		result.Stdout, result.Stderr = stdout.String(), stderr.String()
		return &body[wire.ExecutionResult]{result}, err
	}
}

// streamed answers with a refusal until the code begins, and with events from then on.
func streamed[I any](run executionHandler[I]) func(context.Context, *I) (*huma.StreamResponse, error) {
	return func(ctx context.Context, in *I) (*huma.StreamResponse, error) {
		return &huma.StreamResponse{Body: func(stream huma.Context) {
			_, w := humago.Unwrap(stream)
			streamExecution(ctx, w, func(ctx context.Context, out sandbox.Output) (wire.ExecutionResult, error) { return run(ctx, in, out) })
		}}, nil
	}
}

func streamExecution(ctx context.Context, w http.ResponseWriter, run func(context.Context, sandbox.Output) (wire.ExecutionResult, error)) {
	running, stop := context.WithCancel(ctx)
	defer stop()
	events := &eventStream{w: w}
	var sending sync.Mutex
	send := func(event wire.ExecutionEvent) {
		sending.Lock()
		defer sending.Unlock()
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(readerTime)) // not every writer has one
		if events.send(event) != nil {
			stop()
		}
	}
	// The decoders keep a character whole that comes in two writes.
	stdout := transform.NewWriter(textTo(func(text string) { send(wire.ExecutionEvent{Stdout: text}) }), unicode.UTF8.NewDecoder())
	stderr := transform.NewWriter(textTo(func(text string) { send(wire.ExecutionEvent{Stderr: text}) }), unicode.UTF8.NewDecoder())
	var beating sync.WaitGroup
	begun := false
	result, err := run(running, sandbox.Output{Stdout: stdout, Stderr: stderr, Begin: func() error {
		if err := idempotency.BeginStream(ctx); err != nil {
			return err
		}
		begun = true
		beating.Go(func() {
			for alive := true; alive; alive = backoff.Sleep(running, heartbeat) {
				send(wire.ExecutionEvent{})
			}
		})
		return nil
	}})
	stop()
	beating.Wait()
	if !begun {
		reply.Problem(w, problemOf(err))
		return
	}
	_ = stdout.Close() // textTo takes every write
	_ = stderr.Close()
	if err != nil {
		send(wire.ExecutionEvent{Error: problemOf(err)})
		return
	}
	send(wire.ExecutionEvent{Result: &result})
}

// textTo is a writer that passes each write on.
type textTo func(string)

func (to textTo) Write(p []byte) (int, error) {
	if len(p) > 0 {
		to(string(p))
	}
	return len(p), nil
}
