package router

import (
	"cmp"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// maxSeries bounds one function's series, however its triggers come and go.
const maxSeries = 500

// Buckets are the upper bounds, in seconds, of Series.Buckets: Prometheus's defaults.
func Buckets() [11]float64 { return [...]float64{.005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10} }

// A Series counts the calls of one function that have a route, method and status
// in common. Nothing in it is the caller's to choose freely.
type Series struct {
	Function string `json:"function"`
	Path     string `json:"path"` // as the trigger has it; empty for an internal call
	Method   string `json:"method"`
	Code     int    `json:"code"`

	Calls   uint64     `json:"calls"`
	Seconds float64    `json:"seconds"` // until the reply's header, added up
	Buckets [11]uint64 `json:"buckets"` // each call is in one at most
}

// Stats are a router's counts for one tenant. They begin when it joins there.
type Stats struct {
	Namespace string   `json:"namespace"`
	Series    []Series `json:"series"`
	Inflight  int      `json:"inflight"` // the queued calls too
	Queued    int      `json:"queued"`
}

type seriesKey struct {
	path, method string
	code         int
}

// A seriesSet hangs from its function, and so goes when that or its tenant does.
type seriesSet struct {
	mu  sync.Mutex // guards all
	all map[seriesKey]*Series
}

func (set *seriesSet) observe(path, method string, code int, took time.Duration) {
	key := seriesKey{path, knownMethod(method), code}
	buckets := Buckets()
	bucket, _ := slices.BinarySearch(buckets[:], took.Seconds())
	set.mu.Lock()
	defer set.mu.Unlock()
	s := set.all[key]
	if s == nil && len(set.all) >= maxSeries {
		key = seriesKey{"<other>", "OTHER", code / 100 * 100}
		s = set.all[key]
	}
	if s == nil {
		if set.all == nil {
			set.all = map[seriesKey]*Series{}
		}
		s = &Series{Path: key.path, Method: key.method, Code: key.code}
		set.all[key] = s
	}
	s.Calls++
	s.Seconds += took.Seconds()
	if bucket < len(buckets) {
		s.Buckets[bucket]++
	}
}

func methods() [10]string {
	return [...]string{
		http.MethodGet, http.MethodPost, http.MethodPut, http.MethodDelete, http.MethodPatch,
		http.MethodHead, http.MethodOptions, http.MethodConnect, http.MethodTrace, "OTHER",
	}
}

func methodIndex(method string) int {
	all := methods()
	if i := slices.Index(all[:], method); i >= 0 {
		return i
	}
	return len(all) - 1
}

func knownMethod(method string) string { return methods()[methodIndex(method)] }

// misses counts the requests that were for no function, by method.
type misses struct{ notFound, notAllowed [10]atomic.Uint64 }

func (m *misses) count(method string, otherMethod bool) {
	if otherMethod {
		m.notAllowed[methodIndex(method)].Add(1)
	} else {
		m.notFound[methodIndex(method)].Add(1)
	}
}

func (s *site) stats() Stats {
	stats := Stats{Namespace: s.tenant.Name, Inflight: int(max(s.calls.Load(), 0)), Queued: int(s.queued.Load())}
	for name, f := range s.functions.All() {
		f.series.mu.Lock()
		for _, series := range f.series.all {
			stats.Series = append(stats.Series, *series)
			stats.Series[len(stats.Series)-1].Function = name
		}
		f.series.mu.Unlock()
	}
	return stats
}

// Stats returns the counts of one tenant, or with "" of all that have had a call.
func (rt *Router) Stats(namespace string) []Stats {
	if s := rt.sites.Get(namespace); s != nil {
		return []Stats{s.stats()}
	}
	var all []Stats
	if namespace == "" {
		for _, s := range rt.sites.All() {
			if stats := s.stats(); len(stats.Series)+stats.Inflight > 0 {
				all = append(all, stats)
			}
		}
	}
	slices.SortFunc(all, func(a, b Stats) int { return cmp.Compare(a.Namespace, b.Namespace) })
	return all
}
