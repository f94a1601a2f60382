package outbound

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/tenon-faas/tenon/internal/base/logtag"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/wire"
)

const (
	// mostHosts bounds what is counted for a tenant. The host that was used longest ago makes room.
	mostHosts = 256
	// A tenant's connections get so many lines a second in its logs, which leaves room there for what its code prints.
	linesPerSecond, linesAtOnce = 5, 50
	// mostWaiting bounds a tenant's events that a router keeps for the controller.
	mostWaiting = 1000
)

// An Event is the start or the end of a connection, or a refusal.
type Event struct {
	At       time.Time `json:"at"`
	Function string    `json:"function,omitempty"`
	Instance string    `json:"instance,omitempty"`
	Host     string    `json:"host"` // with its port, unless only its name was asked for

	Opened   bool  `json:"opened,omitempty"`
	Closed   bool  `json:"closed,omitempty"`
	Sent     int64 `json:"sent,omitempty"`
	Received int64 `json:"received,omitempty"`

	Refusal string `json:"refusal,omitempty"`
	// Explained says that the refusal is in the log already.
	Explained bool `json:"-"`
}

// Records count each tenant's connections by host, for as long as it is served, and write them to its functions' logs.
type Records struct {
	// Log returns where an instance's lines go.
	Log func(t *tenant.Tenant, function, instance string) io.WriteCloser

	tenants tenant.Holder[record]
}

type record struct {
	lines *rate.Limiter

	mu    sync.Mutex // guards hosts
	hosts map[string]*wire.OutboundHost
}

// Add is a Dialer's Report.
func (r *Records) Add(t *tenant.Tenant, e Event) {
	own, err := r.tenants.Ensure(t, func() *record {
		return &record{lines: rate.NewLimiter(linesPerSecond, linesAtOnce), hosts: map[string]*wire.OutboundHost{}}
	})
	if err != nil {
		return // the tenant has ended
	}
	own.add(e)
	if line := e.line(); line != "" && e.Function != "" && own.lines.Allow() {
		log := r.Log(t, e.Function, e.Instance)
		_, _ = io.WriteString(log, line) // a log takes every write
		_ = log.Close()
	}
}

func (e Event) line() string {
	switch {
	case e.Closed:
		return fmt.Sprintf("%stenon: a connection to %s has ended; it sent %d bytes and received %d\n",
			logtag.Make("debug", ""), e.Host, e.Sent, e.Received)
	case e.Refusal != "" && !e.Explained:
		return logtag.Make("warn", "") + "tenon: " + e.Refusal + "\n"
	}
	return ""
}

func (r *record) add(e Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	host := r.hosts[e.Host]
	if host == nil {
		r.makeRoomLocked()
		host = &wire.OutboundHost{Host: e.Host}
		r.hosts[e.Host] = host
	}
	host.LastAt = e.At.UTC()
	host.BytesSent += e.Sent
	host.BytesReceived += e.Received
	if e.Opened {
		host.Connections++
	}
	if e.Refusal != "" {
		host.Refused++
		host.LastRefusal = e.Refusal
	}
}

func (r *record) makeRoomLocked() {
	if len(r.hosts) < mostHosts {
		return
	}
	var oldest *wire.OutboundHost
	for _, host := range r.hosts {
		if oldest == nil || host.LastAt.Before(oldest.LastAt) {
			oldest = host
		}
	}
	delete(r.hosts, oldest.Host)
}

// Hosts returns what is counted for a namespace, in order of name.
func (r *Records) Hosts(namespace string) (hosts []wire.OutboundHost) {
	if own := r.tenants.Get(namespace); own != nil {
		own.mu.Lock()
		defer own.mu.Unlock()
		for _, host := range own.hosts {
			hosts = append(hosts, *host)
		}
	}
	slices.SortFunc(hosts, func(a, b wire.OutboundHost) int { return cmp.Compare(a.Host, b.Host) })
	return hosts
}

// Holds counts the namespace's hosts.
func (r *Records) Holds(namespace string) map[string]int {
	return map[string]int{"cacheEntries": len(r.Hosts(namespace))}
}

// An Outbox keeps a router's events until the controller asks for them.
type Outbox struct {
	mu      sync.Mutex // guards batches
	batches map[string]*Batch
}

// A Batch is one tenant's events.
type Batch struct {
	Name   string  `json:"name"`
	UID    string  `json:"uid"`
	Events []Event `json:"events"`
}

// Add is a Dialer's Report. It drops what there is no room for.
func (o *Outbox) Add(t *tenant.Tenant, e Event) {
	o.mu.Lock()
	defer o.mu.Unlock()
	uid := string(t.UID)
	if o.batches == nil {
		o.batches = map[string]*Batch{}
	}
	if o.batches[uid] == nil {
		o.batches[uid] = &Batch{Name: t.Name, UID: uid}
	}
	if batch := o.batches[uid]; len(batch.Events) < mostWaiting {
		batch.Events = append(batch.Events, e)
	}
}

// Take empties the outbox.
func (o *Outbox) Take() (all []Batch) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, batch := range o.batches {
		all = append(all, *batch)
	}
	o.batches = nil
	return all
}
