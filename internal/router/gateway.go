package router

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"
	"time"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/base/reply"
	"github.com/tenon-faas/tenon/internal/invoke"
	"github.com/tenon-faas/tenon/internal/lease"
	"github.com/tenon-faas/tenon/internal/router/edge/cors"
	"github.com/tenon-faas/tenon/internal/router/proxy"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/usage"
	"github.com/tenon-faas/tenon/internal/wire"
)

// The paths below TENON_URL.
const (
	siblingFunctions = "/functions/"
	siblingResults   = "/results/"
	siblingTopics    = "/topics/"
	siblingState     = "/v1/state"
	siblingWorkflows = "/workflows/"
	siblingRuns      = "/runs"
)

// requestMemory is what a request for the store counts for, beside its body.
const requestMemory = 128 << 10

// A StateAPI answers one of fn's requests. all are its tenant's functions, and rest is the escaped path after /v1/state.
type StateAPI func(w http.ResponseWriter, r *http.Request, rest string, t *tenant.Tenant, fn *v1.Function, all []*v1.Function)

// Gateway returns the handler of the listener to which each instance's TENON_URL leads.
// identify says whose a request is. It returns nil if it cannot tell, having answered.
func (rt *Router) Gateway(identify func(http.ResponseWriter, *http.Request) *invoke.Caller) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller := identify(w, r)
		if caller == nil {
			return
		}
		c := rt.newCall(w, r)
		defer rt.recycle(c)
		c.sibling = *caller
		c.cors = new(cors.Policy)
		s := rt.tenants.Get(caller.Namespace)
		path := r.URL.Path[len(caller.Base):]
		switch {
		case s == nil:
			c.refuse(fail(noRoute, "no route matched: the namespace is not a tenant"))
		case strings.HasPrefix(path, siblingFunctions):
			name, _, _ := strings.Cut(path[len(siblingFunctions):], "/")
			c.target = targetAfter(r.URL, len(caller.Base)+len(siblingFunctions)+len(name))
			rt.serveSibling(c, s, name)
		case strings.HasPrefix(path, siblingResults):
			rt.sendResult(c, s, path[len(siblingResults):])
		case path == siblingState || strings.HasPrefix(path, siblingState+"/"):
			s.admitWrite(c, func() { rt.serveState(c, s) })
		case strings.HasPrefix(path, siblingTopics):
			s.admitWrite(c, func() {
				if rt.admitDepth(c, s) {
					rt.opts.Publish(w, r, s.tenant, path[len(siblingTopics):], c.depth)
				}
			})
		case strings.HasPrefix(path, siblingWorkflows) || strings.HasPrefix(path, siblingRuns):
			leaving := s.leaving.Load() || s.tenant.Paused() || rt.closing.Load()
			s.admitWrite(c, func() { rt.opts.Workflows(w, r, s.tenant, *caller, leaving) })
		default:
			c.refuse(fail(noRoute,
				"below TENON_URL there are /functions/NAME, /results/ID, /topics/NAME, /v1/state/KEY, /workflows/NAME/runs and /runs"))
		}
	})
}

func (rt *Router) serveSibling(c *call, s *tenantState, name string) {
	h := c.r.Header
	own := lease.KeyOf("", c.sibling.Function).Function
	if s.objects.Get(s.objects.Pick(name)) == nil {
		c.refuse(fail(noRoute, "no route matched: %s has no function %.130q", s.tenant.Name, name))
		return
	}
	defer s.open.add(c.sibling.Instance, -1)
	open := s.open.add(c.sibling.Instance, 1)
	if open > maxOpen {
		s.refuse(c, fail(tooDeep, "one instance of %s has %d calls to other functions open; "+
			"look for a loop, or make fewer at a time", own, maxOpen))
		rt.countLoop(s, name)
		return
	}
	if !rt.admitDepth(c, s) {
		rt.countLoop(s, name)
		return
	}
	c.readMode()
	dropOwnHeaders(h)
	c.fields = append(c.fields, proxy.Field{Name: invoke.HeaderDepth, Value: strconv.Itoa(c.depth)})
	c.fields = append(c.fields, proxy.Field{Name: "X-Tenon-Caller", Value: own})
	c.details = true
	c.fullURL = fissionURL(s.tenant.Name, name, c.target)
	c.r.Host = ""
	rt.serveCall(c, s.tenant.Name, name)
}

// countLoop counts a call to name that a limit on calls between functions has refused.
func (rt *Router) countLoop(s *tenantState, name string) {
	rt.opts.Meter.Add(s.tenant, lease.KeyOf("", name).Function, time.Now(), usage.Counts{Refused: 1})
}

// admitDepth gives a sibling's request its depth. If that is too great it answers, and returns false.
func (rt *Router) admitDepth(c *call, s *tenantState) bool {
	c.depth = 1 + max(depthIn(c.r.Header), rt.depthOf(c.r.Context(), c.sibling))
	if c.depth > maxDepth {
		s.refuse(c, fail(tooDeep, "%s is at the end of a chain of %d calls between functions; look for a loop",
			c.sibling.Function, maxDepth))
	}
	return c.depth <= maxDepth
}

// admitWrite has serve answer a request whose body is read whole for the store, if the tenant has
// room for one. That goes on while the tenant drains, since its last calls may need it.
func (s *tenantState) admitWrite(c *call, serve func()) {
	size := c.r.ContentLength
	if size < 0 || size > 2<<20 {
		size = 2 << 20 // more than any that is read
	}
	size += requestMemory
	if s.siblingCalls.Room() == 0 || !s.bodies.Take(size) {
		s.refuse(c, overShare("calls", "the tenant has its share of the requests that functions can have open; make fewer at a time"))
		return
	}
	defer s.bodies.Add(-size)
	s.siblingCalls.Add(1)
	defer s.siblingCalls.Add(-1)
	control := http.NewResponseController(c.w)
	_ = control.SetReadDeadline(time.Now().Add(bodyTime))
	serve()
	_ = control.SetReadDeadline(time.Time{})
}

func (rt *Router) serveState(c *call, s *tenantState) {
	fn := cmp.Or(s.objects.Get(c.sibling.Function), s.objects.Get(lease.KeyOf("", c.sibling.Function).Function))
	if c.sibling.Function == wire.ExecName {
		reply.Fail(c.w, http.StatusForbidden, "state is a function's; start the exec or the sandbox from one")
		return
	} else if fn == nil {
		reply.Fail(c.w, http.StatusForbidden, "the function has been deleted")
		return
	}
	_, rest, _ := strings.Cut(c.r.URL.EscapedPath(), siblingState)
	rt.opts.State(c.w, c.r, rest, s.tenant, fn, s.objects.Functions.List())
}
