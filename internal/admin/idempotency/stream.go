package idempotency

import (
	"context"
	"net/http"

	"github.com/tenon-faas/tenon/internal/base/reply"
	"github.com/tenon-faas/tenon/internal/wire"
)

// BeginStream is BeginOnce for a handler whose answer cannot be kept. It lets that pass as it is written.
func BeginStream(ctx context.Context) error {
	err := BeginOnce(ctx)
	if q, ok := ctx.Value(requestKey{}).(*request); ok && err == nil {
		q.recorder.passing = true
	}
	return err
}

// BeginOnce is for a handler whose work must not be done twice. It stores a refusal as the answer for
// repeats, until there is one to keep in its place. Without a key it does nothing.
func BeginOnce(ctx context.Context) error {
	q, ok := ctx.Value(requestKey{}).(*request)
	if !ok {
		return nil
	}
	refusal := newRecorder(nil)
	reply.Problem(refusal, wire.Problemf(http.StatusConflict, "a request with this Idempotency-Key has begun its work already, "+
		"and its answer is not kept; a function's log has its commands' output").WithCode("already_run"))
	q.Answer = new(refusal.answer())
	if err := q.save(ctx); err != nil {
		q.Answer = nil
		return problemOf(err)
	}
	return nil
}
