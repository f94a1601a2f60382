package store

import (
	"errors"
	"fmt"

	"github.com/tenon-faas/tenon/internal/base/share"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/wire"
)

// rowOverhead is about what a row and its indexes take beside its content.
const rowOverhead = 300

const roomAdvice = "To make room, see `tenon topic list` and `tenon topic delete`, or `tenon fn dlq purge`"

func overLimit(name, format string, args ...any) error {
	return &LimitError{name, fmt.Sprintf(format, args...) + "; see the annotation " + tenant.AnnotationPrefix + name}
}

// checkBytes refuses to let what a tenant holds under a limit grow past it, or past its share of the disk.
func (x *tx) checkBytes(name string, limit tenant.Limit, held, more int64) error {
	switch {
	case more <= 0:
		return nil
	case held+more > int64(limit):
		return overLimit(name, "the tenant has its limit of %v in the store", limit.Size())
	case more > x.spare:
		return ErrFull
	case more > share.Room(x.callBytes+x.stateBytes, x.spare):
		return &LimitError{"disk", "the tenant has its share of the store's disk; " +
			"purge dead letters or delete state, or have the operator add space"}
	}
	return nil
}

// checkQueueBytes is checkBytes for calls and events. The oldest results make room for them.
func (x *tx) checkQueueBytes(more int) error {
	err := withRoom(func() error {
		return x.checkBytes("max-queue-bytes", x.tenant.Limits.InEffect().MaxQueueBytes, x.callBytes, int64(more))
	}, x.removeResults)
	if limit, ok := errors.AsType[*LimitError](err); ok {
		limit.Message += ". " + roomAdvice
	}
	return err
}

// checkNewCall refuses a call that the tenant has no room for. Outside calls are taken only while
// half of each limit is free, so that the other half is there for its timers, topics and own calls.
func (x *tx) checkNewCall(c NewCall) error {
	most := int64(x.tenant.Limits.MaxBacklog)
	size := len(c.Request) + rowOverhead
	switch {
	case most > 0 && x.backlog >= most:
		return overLimit("max-backlog", "the tenant has its limit of %d async calls waiting", most)
	case !c.Outside:
		return x.checkQueueBytes(size)
	case most > 0 && 2*x.backlog >= most:
		return overLimit("max-backlog",
			"outside calls may fill half of the tenant's limit of %d async calls waiting, and that is full", most)
	}
	return x.checkOutsideBytes(size)
}

// checkOutsideBytes is checkQueueBytes for what outside callers cause, which may fill only half of the limit and of the share.
func (x *tx) checkOutsideBytes(more int) error {
	limit := x.tenant.Limits.InEffect().MaxQueueBytes
	return withRoom(func() error {
		size := int64(more)
		switch {
		case 2*(x.callBytes+size) > int64(limit):
			return overLimit("max-queue-bytes", "outside calls may fill half of the tenant's limit of %v in the store, and that is full. "+
				roomAdvice, limit.Size())
		case size > x.spare:
			return ErrFull
		case x.callBytes+2*size > share.Room(x.callBytes+x.stateBytes, x.spare):
			return &LimitError{"disk", "outside calls have their part of the tenant's share of the store's disk. " + roomAdvice}
		}
		return nil
	}, x.removeResults)
}

// removeResults deletes a page of the oldest results, or with none left, of the oldest runs that have succeeded.
func (x *tx) removeResults() int {
	if n := x.removeEnded(Succeeded, x.now); n > 0 {
		return n
	}
	return x.removeEndedRuns(wire.RunSucceeded, x.now)
}

// withRoom returns what check does. While that refuses, it first has makeRoom delete what is
// least needed, but only so often, since other tenants' writes wait.
func withRoom(check func() error, makeRoom func() (deleted int)) error {
	err := check()
	for tries := 0; err != nil && tries < 10 && makeRoom() > 0; tries++ {
		err = check()
	}
	return err
}
