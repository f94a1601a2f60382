package async

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/tenon-faas/tenon/internal/invoke"
	"github.com/tenon-faas/tenon/internal/store"
	"github.com/tenon-faas/tenon/internal/wire"
)

// Result returns how far one of a tenant's calls has come, for encoding as JSON.
// It leaves out why a function failed, unless details is set.
func (q *Queue) Result(ctx context.Context, t store.Tenant, id string, details bool) (any, error) {
	c, err := q.find(ctx, t, id)
	if !details {
		c.Reply = concealedReply(c)
	}
	return resultOf(c), err
}

// concealedReply returns a call's stored reply as an outside caller may read it.
func concealedReply(c store.Call) []byte {
	stored := decode[storedReply](c.Reply)
	if stored == nil || stored.Status != http.StatusInternalServerError {
		return c.Reply
	}
	plain := invoke.Conceal(stored.Status, stored.Body, decode[Envelope](c.Request).requestID(c))
	if plain == nil {
		return c.Reply
	}
	return encode(storedReply{Status: stored.Status, ContentType: plain.ContentType, Body: plain.Body})
}

func (q *Queue) find(ctx context.Context, t store.Tenant, id string) (store.Call, error) {
	stored, ok := parseID(id)
	if !ok {
		return store.Call{}, errNoCall(t, id)
	}
	c, err := q.opts.Store.Call(ctx, t, stored)
	if errors.Is(err, store.ErrNotFound) {
		return c, errNoCall(t, id)
	}
	return c, err
}

func errNoCall(t store.Tenant, id string) error {
	return fmt.Errorf("the call %.50q was %w in %s; one that has ended is kept only for a time, and one that was cancelled is not kept",
		id, store.ErrNotFound, t.Name)
}

// parseID takes an ID with or without its prefix.
func parseID(id string) (stored string, ok bool) {
	digits, err := hex.DecodeString(strings.TrimPrefix(strings.TrimSpace(id), idPrefix))
	return hex.EncodeToString(digits), err == nil && len(digits) == 16
}

func resultOf(c store.Call) wire.CallResult {
	r := wire.CallResult{
		ID: idPrefix + c.ID, Function: c.Function, State: c.State, Attempts: c.Attempts, Reason: c.Reason,
		EnqueuedAt: c.Accepted, EndedAt: c.Ended, Reply: replyOf(c),
	}
	if c.State == store.Queued {
		r.NextAttemptAt = c.Due
	}
	return r
}

func replyOf(c store.Call) *wire.CallReply {
	stored := decode[storedReply](c.Reply)
	if stored == nil {
		return nil
	}
	r := &wire.CallReply{Status: stored.Status, ContentType: stored.ContentType, Truncated: stored.Truncated, Binary: stored.Body}
	if utf8.Valid(stored.Body) {
		r.Body, r.Binary = string(stored.Body), nil
	}
	return r
}

func deadLetterOf(t store.Tenant, c store.Call) wire.DeadLetter {
	return wire.DeadLetter{
		ID: idPrefix + c.ID, Namespace: t.Name, Function: c.Function, Reason: c.Reason, Attempts: c.Attempts,
		EnqueuedAt: c.Accepted, DiedAt: c.Ended, Envelope: envelopeOf(c), Reply: replyOf(c),
	}
}

// envelopeOf leaves out the credentials of whoever made the call.
func envelopeOf(c store.Call) *wire.Envelope {
	e := decode[wire.Envelope](c.Request)
	for _, name := range credentialHeaders() {
		if e != nil && e.Headers[name] != nil {
			e.Headers[name] = []string{hidden}
		}
	}
	return e
}

// hidden stands in for the value of each of credentialHeaders.
const hidden = "[hidden]"

func credentialHeaders() []string { return []string{"Authorization", "Cookie"} }
