package queue

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/google/uuid"

	"github.com/tenon-faas/tenon/internal/base/backoff"
	"github.com/tenon-faas/tenon/internal/invoke"
	"github.com/tenon-faas/tenon/internal/lease"
	"github.com/tenon-faas/tenon/internal/tenant/catalog"
	"github.com/tenon-faas/tenon/internal/trigger/queue/broker"
)

const (
	// A larger message is set aside, and so is one whose larger reply is to be published.
	maxMessage, maxReply     = 4 << 20, 1 << 20
	firstPause, longestPause = 250 * time.Millisecond, 30 * time.Second
	// headerMessageID lets a function tell a message that it has had before. A workflow names its run by it.
	headerMessageID = "X-Fission-Message-Id"
)

// handle acknowledges a message once it has succeeded, or is safe elsewhere.
// After an error the broker still has the message. ctx ends the pauses between attempts, but no call.
func (s *session) handle(ctx context.Context, m broker.Message) error {
	spec := s.trigger.Spec
	f := invoke.Failed{Call: invoke.Call{
		Key:    lease.KeyOf(s.tenant.Name, catalog.Name(spec.FunctionReference)),
		Method: http.MethodPost, Target: "/", Header: s.dialect.headers(s.trigger, m), Body: m.Body,
	}}
	f.Header.Set(invoke.HeaderRequestID, uuid.NewString())
	f.Header.Set(headerMessageID, messageID(spec.Topic, m))
	var header http.Header
	var err error
	switch {
	case m.Unreadable:
		f.Reason = "the message cannot be read"
	case len(m.Body) > maxMessage:
		f.Reason = fmt.Sprintf("the message has more than %d bytes", maxMessage)
	default:
		if header, err = s.call(ctx, &f); err != nil {
			return err
		}
	}
	if f.Reason == "" && spec.ResponseTopic != "" && len(f.Reply) > maxReply {
		f.Reason = fmt.Sprintf("the reply has more than %d bytes", maxReply)
	}
	if err := s.settle(ctx, &delivery{message: m, call: f, replyHeader: header}); err != nil {
		return err
	}
	return s.ask(answerTimeout, m.Ack)
}

// messageID is the same for each attempt, and for a message that its broker delivers again with an ID.
// It covers the body too, since a RabbitMQ message's ID is its sender's to choose.
func messageID(topic string, m broker.Message) string {
	if m.ID == "" {
		return uuid.NewString()
	}
	sum := sha256.New()
	_, _ = fmt.Fprintf(sum, "%q %q ", topic, m.ID) // a hash takes every write
	_, _ = sum.Write(m.Body)
	return fmt.Sprintf("%.16x", sum.Sum(nil))
}

// call tries until f has succeeded, or has a Reason. It returns the headers of the reply.
func (s *session) call(ctx context.Context, f *invoke.Failed) (http.Header, error) {
	for retry := backoff.Doubling(firstPause, longestPause); ; {
		header, postponed := s.attempt(f)
		pause := firstPause
		if !postponed {
			f.Attempts++
			if s.dialect.succeeded(f.Status) {
				return header, nil
			}
			if f.Attempts > s.trigger.Spec.MaxRetries {
				f.Reason = "retries exhausted"
				return header, nil
			}
			pause = retry.Step()
		}
		if !backoff.Sleep(ctx, pause) {
			return nil, ctx.Err()
		}
	}
}

// attempt sets f's Status and Reply. One that is postponed does not count, since the function is not at fault.
func (s *session) attempt(f *invoke.Failed) (_ http.Header, postponed bool) {
	f.Status, f.Reply = 0, nil
	reply, err := s.Functions.Do(s.calling, f.Call)
	if err != nil {
		return nil, errors.Is(err, invoke.ErrNotSent) || s.calling.Err() != nil
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(io.LimitReader(reply.Body, maxReply+1))
	if _, failed := io.Copy(io.Discard, reply.Body); err != nil || failed != nil {
		return nil, s.calling.Err() != nil
	}
	f.Status, f.Reply = reply.StatusCode, body
	reply.Header.Del("Content-Length")
	return reply.Header, invoke.Postponed(reply, body)
}
