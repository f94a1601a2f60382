package async

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/tenon-faas/tenon/internal/base/share"
	"github.com/tenon-faas/tenon/internal/base/work"
	"github.com/tenon-faas/tenon/internal/store"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/catalog"
)

// maxClaim is the most calls that one write to the store claims.
const maxClaim = 32

// A tenantState is all that is held for a tenant that has had a call.
type tenantState struct {
	queue      *Queue
	tenant     *tenant.Tenant
	functions  *catalog.Catalog
	claims     *work.Queue[string] // of the functions whose lanes may have calls due
	deliveries share.Share

	accepted, succeeded, retried, failed atomic.Uint64

	mu      sync.Mutex // guards the fields below
	closed  bool
	claimed int                  // calls that are being claimed or delivered
	lanes   map[string]int       // those, by function
	starved map[string]bool      // functions that have calls due, and no room for them
	paused  map[string]time.Time // functions that could not be called, and until when
}

func newTenantState(q *Queue, t *tenant.Tenant, functions *catalog.Catalog) *tenantState {
	s := &tenantState{
		queue: q, tenant: t, functions: functions,
		lanes: map[string]int{}, starved: map[string]bool{}, paused: map[string]time.Time{},
	}
	s.deliveries.Pool = q.opts.Deliveries
	s.claims = work.NewQueue(t, 1, q.opts.Log, s.claim)
	return s
}

// wake has a function's lane looked at now. A lane that has no room waits for the end of an attempt instead.
func (s *tenantState) wake(function string) {
	s.mu.Lock()
	starved := s.starved[function]
	s.mu.Unlock()
	if !starved {
		s.claims.Add(function)
	}
}

// claim starts as much of a lane's work as there is room for.
func (s *tenantState) claim(_ context.Context, lane string) error {
	room := s.reserve(lane)
	if room == 0 {
		return nil
	}
	var deliveries []Delivery
	var next time.Time
	if function, isRuns := strings.CutPrefix(lane, store.RunLanePrefix); isRuns {
		deliveries, next = s.queue.opts.ClaimRuns(Lane{s.tenant, s.functions, function, s}, room)
	} else {
		deliveries, next = s.claimCalls(lane, room)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.takeLocked(lane, len(deliveries)-room)
	for _, deliver := range deliveries {
		s.tenant.Go(func(ctx context.Context) {
			defer s.release(lane)
			deliver(ctx)
		})
	}
	if !next.IsZero() && time.Until(next) <= pollInterval {
		s.claims.AddAfter(lane, time.Until(next))
	}
	return nil
}

func (s *tenantState) claimCalls(function string, n int) (deliveries []Delivery, next time.Time) {
	// An error has been logged, and Run comes back to the lane.
	calls, next, _ := s.queue.opts.Store.Claim(s.tenant.Context(), store.Of(s.tenant), function, n, LeaseTime)
	for _, c := range calls {
		deliveries = append(deliveries, func(ctx context.Context) { s.deliver(ctx, c) })
	}
	return deliveries, next
}

// reserve takes all the room that a function's lane has now.
func (s *tenantState) reserve(function string) int {
	tenantLimit := s.tenant.Info().Deliveries()
	capacity := catalog.Capacity(s.functions.Get(strings.TrimPrefix(function, store.RunLanePrefix)))
	served, _ := s.queue.opts.Served(s.tenant.Name)
	s.mu.Lock()
	defer s.mu.Unlock()
	if left := time.Until(s.paused[function]); left > 0 {
		s.claims.AddAfter(function, left)
		return 0
	}
	delete(s.paused, function)
	if s.closed || served != s.tenant || s.tenant.Paused() || s.queue.draining.Load() {
		return 0
	}
	room := laneLoad{
		held: s.lanes[function], capacity: capacity,
		tenantFree: tenantLimit - s.claimed, routerFree: int(s.deliveries.Room()),
	}.room()
	if room > 0 {
		delete(s.starved, function)
		s.takeLocked(function, room)
	} else if s.claimed > 0 {
		s.starved[function] = true
	}
	return room
}

// A laneLoad is all that decides how many more calls of a function may start.
type laneLoad struct {
	held       int // the function's calls that are being claimed or delivered
	capacity   int // how many calls the function takes at once
	tenantFree int // how many more attempts the tenant's limit allows
	routerFree int // how many more attempts the tenant's share of the router allows
}

// room returns how many calls the lane may claim. A tenant's lanes share its attempts as tenants
// share the router's, so a function with a backlog leaves room for the others.
func (l laneLoad) room() int {
	fairShare := int(share.Room(int64(l.held), int64(l.tenantFree)))
	return max(min(fairShare, l.routerFree, l.capacity-l.held, maxClaim), 0)
}

// takeLocked counts n more calls of a function, or -n fewer.
func (s *tenantState) takeLocked(function string, n int) {
	s.claimed += n
	s.deliveries.Add(int64(n))
	s.lanes[function] += n
	if s.lanes[function] == 0 {
		delete(s.lanes, function)
	}
	if n >= 0 {
		return
	}
	for waiting := range s.starved { // in a random order, so that none is always last
		s.claims.Add(waiting)
	}
	clear(s.starved)
}

func (s *tenantState) release(function string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.takeLocked(function, -1)
}

// pause keeps a function's calls in the store for a moment, since none can be delivered.
func (s *tenantState) pause(function string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.paused[function] = time.Now().Add(postponement)
}

// drain returns once the tenant has no attempt in progress, and can get no other.
func (s *tenantState) drain(ctx context.Context) error {
	return wait.PollUntilContextCancel(ctx, 5*time.Millisecond, true, func(context.Context) (bool, error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.closed = true
		return s.claimed == 0, nil
	})
}

func (s *tenantState) isClosed() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.closed
}
