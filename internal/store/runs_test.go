package store

import (
	"errors"
	"testing"
	"time"

	"github.com/tenon-faas/tenon/internal/wire"
)

func TestRuns(t *testing.T) {
	t.Parallel()
	onBothDatabases(t, map[string]func(*testing.T, *Store, Options){
		"a claim fences":                 runFencing,
		"an id is one run":               runIDs,
		"all is counted, and given back": runCounts,
	})
}

func startRun(t *testing.T, s *Store, who Tenant, key, id string) (Run, bool, error) {
	t.Helper()
	return s.StartRun(t.Context(), who, Run{Key: key, Function: "order", Version: "v1", Input: []byte(`7`), Progress: Progress{ID: id}}, false)
}

func claimRun(t *testing.T, s *Store, lease time.Duration) Run {
	t.Helper()
	runs, _, err := s.ClaimRuns(t.Context(), shop(), "order", 1, lease)
	ok(t, err)
	equal(t, "claimed", len(runs), 1)
	return runs[0]
}

func recordStep(o *OpenRun) error {
	o.Put(Step{Step: wire.Step{Number: o.Steps + 1, Kind: wire.StepDo, Name: "charge", Order: 1, Result: []byte(`"paid"`)}})
	return nil
}

func runFencing(t *testing.T, s *Store, _ Options) {
	_, _, err := startRun(t, s, shop(), "a", "o7")
	ok(t, err)
	lapsed := claimRun(t, s, 0)
	held := claimRun(t, s, time.Hour)
	equal(t, "input", string(held.Input), "7")
	for name, c := range map[string]struct {
		who Tenant
		ref RunRef
	}{
		"an earlier claim": {shop(), lapsed.Claim()},
		"another tenant":   {rival(), held.Claim()},
		"another function": {shop(), RunRef{Function: "other", Key: held.Key, Claim: held.Claims}},
	} {
		_, err := s.ChangeRun(t.Context(), c.who, c.ref, 0, recordStep)
		equal(t, name, errors.Is(err, ErrClaimLost), true)
	}
	_, err = s.ChangeRun(t.Context(), shop(), held.Claim(), 0, recordStep)
	ok(t, err)
	steps, err := s.Journal(t.Context(), shop(), held)
	ok(t, err)
	equal(t, "steps", len(steps), 1)
	equal(t, "result", string(steps[0].Result), `"paid"`)
}

func runIDs(t *testing.T, s *Store, _ Options) {
	limited := shop()
	limited.Limits.MaxRuns = 1
	_, _, err := startRun(t, s, limited, "a", "o7")
	ok(t, err)
	again, isNew, err := startRun(t, s, limited, "b", "o7")
	ok(t, err)
	equal(t, "the same id", []any{again.Key, isNew}, []any{"a", false})
	_, _, err = startRun(t, s, limited, "c", "o8")
	equal(t, "past the limit", limitOf(err), "max-runs")
	_, isNew, err = startRun(t, s, rival(), "d", "o7")
	ok(t, err)
	equal(t, "another tenant's is new", isNew, true)
}

func runCounts(t *testing.T, s *Store, _ Options) {
	_, _, err := startRun(t, s, shop(), "a", "o7")
	ok(t, err)
	versions, err := s.RunVersions(t.Context(), shop(), "order")
	ok(t, err)
	equal(t, "versions", versions, []string{"v1"})
	ended, err := s.ChangeRun(t.Context(), shop(), claimRun(t, s, time.Hour).Claim(), 0, func(o *OpenRun) error {
		o.State, o.Due, o.Ended, o.Output = wire.RunSucceeded, time.Time{}, o.Time, []byte(`"shipped"`)
		return recordStep(o)
	})
	ok(t, err)
	held := func() []int {
		return []int{stored(t, s, shop(), "runs"), stored(t, s, shop(), "endedRuns"), stored(t, s, shop(), "queueBytes")}
	}
	equal(t, "at its end", held(), []int{0, 1, int(ended.Size)})
	sweep := func(keep Retention) {
		_, stale, err := s.Tenants(t.Context(), keep)
		ok(t, err)
		for _, who := range stale {
			ok(t, s.Sweep(t.Context(), who, keep))
		}
	}
	sweep(Retention{DeadLetters: time.Hour})
	equal(t, "within its retention", held(), []int{0, 1, int(ended.Size)})
	sweep(Retention{})
	equal(t, "after its retention", held(), []int{0, 0, 0})
	steps, err := s.Journal(t.Context(), shop(), ended)
	ok(t, err)
	equal(t, "steps left", len(steps), 0)
}
