package async

import (
	"testing"
	"time"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/invoke"
	"github.com/tenon-faas/tenon/internal/store"
	"github.com/tenon-faas/tenon/internal/wire"
)

func TestADelayedCallAgesFromItsTimeAfterAnImportToo(t *testing.T) {
	accepted := time.Date(2030, 5, 17, 9, 0, 0, 0, time.UTC)
	due := accepted.AddDate(0, 1, 0)
	fn := &v1.Function{}
	fn.Name = "remind"
	added := newCall(fn, invoke.Async{Delay: wire.Delay{Until: due}}, origin{})
	stored := store.Call{ID: added.ID, Function: fn.Name, State: store.Queued, Accepted: accepted, Due: added.Due, Request: added.Request}
	exported := decode[wire.ExportedCall](encode(wire.ExportedCall{CallResult: resultOf(stored), Envelope: envelopeOf(stored)}))
	c, _, err := Restore(*exported)
	if err != nil || !c.Due.Equal(due) {
		t.Fatalf("it is due at %v (%v), want %v", c.Due, err, due)
	}
	e := decode[Envelope](c.Request)
	if e.expired(c, due.Add(5*time.Hour)) || !e.expired(c, due.Add(7*time.Hour)) {
		t.Error("its six hours do not count from its time")
	}
	c.Accepted = due.AddDate(0, 0, 2) // as a redrive does
	if e.expired(c, c.Accepted.Add(5*time.Hour)) || !e.expired(c, c.Accepted.Add(7*time.Hour)) {
		t.Error("its six hours do not count from its redrive")
	}
}
