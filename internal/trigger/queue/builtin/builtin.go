// Package builtin consumes a topic of the store. Each trigger gets every event, in order.
package builtin

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/base/condition"
	"github.com/tenon-faas/tenon/internal/store"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/trigger/queue/broker"
)

// recheckInterval is how often a consumer looks at its topic unasked. The store wakes it
// by its cursor, so this matters only if that has been lost, or moved by another process.
const recheckInterval = time.Minute

// Cursor returns a trigger's place in its topic.
func Cursor(t store.Tenant, trigger *v1.MessageQueueTrigger) store.Cursor {
	return store.Cursor{Tenant: t, Topic: trigger.Spec.Topic, Reader: string(trigger.UID)}
}

// Kind describes a tenant's built-in topics.
func Kind(s *store.Store, t *tenant.Tenant) broker.Kind {
	release := func(ctx context.Context, c broker.Config) error {
		if s == nil {
			return nil
		}
		return s.Unsubscribe(ctx, Cursor(store.Of(t), c.Trigger))
	}
	return broker.Kind{Concurrent: 1, Release: release, Open: func(ctx context.Context, c broker.Config) (broker.Broker, error) {
		b := &consumer{store: s, tenant: t, cursor: Cursor(store.Of(t), c.Trigger), notice: c.Notice}
		passed, err := s.Subscribe(ctx, b.cursor)
		if errors.Is(err, store.ErrNone) {
			return nil, condition.Errorf(condition.Unsupported, "%v", err)
		} else if err != nil {
			return nil, err
		}
		b.passed.Store(passed)
		b.listener = s.Listen(b.cursor.Tenant, b.cursor.Topic)
		return b, nil
	}}
}

type consumer struct {
	store    *store.Store
	tenant   *tenant.Tenant
	cursor   store.Cursor
	notice   func(text string)
	passed   atomic.Int64
	head     atomic.Int64 // as Lag last saw it
	missed   int64
	next     []store.Event // read ahead
	listener *store.Listener
}

func (b *consumer) Receive(ctx context.Context) (m broker.Message, err error) {
	for len(b.next) == 0 {
		head := b.head.Load() // before the events, so that any up to it which are not found are gone
		if b.next, err = b.store.Events(ctx, b.cursor.Tenant, b.cursor.Topic, b.passed.Load(), 8); err != nil {
			return m, err
		} else if len(b.next) > 0 {
			break
		}
		if err := b.skipTo(ctx, head); err != nil {
			return m, err
		}
		select {
		case <-b.listener.Woken():
		case <-time.After(recheckInterval):
		case <-ctx.Done():
			return m, ctx.Err()
		}
	}
	e := b.next[0]
	b.next = b.next[1:]
	if err := b.skipTo(ctx, e.Seq-1); err != nil {
		return m, err
	}
	m = broker.Message{Body: e.Payload, Header: http.Header{}, Depth: e.Depth, Unreadable: e.Damaged, Ack: func(ctx context.Context) error {
		b.passed.Store(e.Seq)
		return b.store.Advance(ctx, b.cursor, e.Seq)
	}}
	m.ID = fmt.Sprint(e.Seq, " ", e.At.UnixMilli())
	if e.Type != "" {
		m.Header.Set("Content-Type", e.Type)
	}
	return m, nil
}

// skipTo moves past events that are gone, if there are any up to seq, and says so.
func (b *consumer) skipTo(ctx context.Context, seq int64) error {
	gone := seq - b.passed.Load()
	if gone <= 0 {
		return nil
	}
	b.missed += gone
	b.notice(fmt.Sprintf("%d events expired or were deleted before they were read", b.missed))
	b.passed.Store(seq)
	return b.store.Advance(ctx, b.cursor, seq)
}

func (b *consumer) Publish(ctx context.Context, topic string, m broker.Message) error {
	err := b.store.Publish(ctx, store.Of(b.tenant), store.Event{
		Topic: topic, Type: m.Header.Get("Content-Type"), Payload: m.Body, Depth: m.Depth,
	})
	if errors.Is(err, store.ErrUnavailable) {
		return fmt.Errorf("%w: %w", broker.ErrLater, err)
	}
	return err
}

// Lag asks the store only if the topic may have changed.
func (b *consumer) Lag(ctx context.Context) (int64, error) {
	if b.listener.TakeNews() {
		head, err := b.store.Head(ctx, b.cursor.Tenant, b.cursor.Topic)
		if err != nil {
			return 0, err
		}
		b.head.Store(head)
	}
	return max(b.head.Load()-b.passed.Load(), 0), nil
}

func (b *consumer) Close(context.Context) { b.listener.Close() }
