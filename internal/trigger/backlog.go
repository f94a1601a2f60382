package trigger

import (
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// An event is one call's worth of news.
type event struct {
	kind   watch.EventType
	object client.Object
}

// A backlog turns the states of objects into events, and keeps those in order.
//
// Once it has limit events, it keeps only the latest state of each object that
// changes. Steps in between are lost then, but the events still lead to what is
// true, and there is never more to keep than the limit and the objects themselves.
type backlog struct {
	limit  int
	events []event
	told   map[string]client.Object // the objects as they are after all events
	behind map[string]client.Object // states with no event yet; nil for gone
}

func newBacklog(limit int) *backlog {
	return &backlog{limit: limit, told: map[string]client.Object{}, behind: map[string]client.Object{}}
}

// observe takes in an object's new state, which is nil if it is gone.
func (b *backlog) observe(name string, object client.Object) {
	switch {
	case len(b.events) < b.limit:
		b.push(name, object)
	case object == nil && b.told[name] == nil:
		delete(b.behind, name)
	default:
		b.behind[name] = object
	}
}

func (b *backlog) push(name string, object client.Object) {
	old, kind := b.told[name], watch.Added
	if old != nil && object != nil && old.GetUID() == object.GetUID() {
		kind = watch.Modified
	} else if old != nil {
		b.events = append(b.events, event{watch.Deleted, old})
		delete(b.told, name)
	}
	if object != nil {
		b.events, b.told[name] = append(b.events, event{kind, object}), object
	}
}

// first returns the oldest event, and leaves it there.
func (b *backlog) first() (event, bool) {
	if len(b.events) == 0 {
		return event{}, false
	}
	return b.events[0], true
}

// pop drops the oldest event, and fills the room.
func (b *backlog) pop() {
	b.events[0] = event{}
	b.events = b.events[1:]
	for name, object := range b.behind {
		if len(b.events) >= b.limit {
			break
		}
		delete(b.behind, name)
		b.push(name, object)
	}
}

func (b *backlog) len() int { return len(b.events) + len(b.behind) }

func (b *backlog) overflowing() bool { return len(b.behind) > 0 }
