package router

import (
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/base/reply"
	"github.com/tenon-faas/tenon/internal/invoke"
	"github.com/tenon-faas/tenon/internal/store"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/wire"
)

const (
	// resultPath begins the Location of a 202. No function can have that name.
	resultPath = functionPath + "_result/"

	maxAsyncBody, maxAsyncHead = 256 << 10, 32 << 10
	// bodyTime is how long a body that is read whole may take.
	bodyTime = 30 * time.Second
)

// A Queue keeps async calls. Its errors are those of package store.
type Queue interface {
	Accept(ctx context.Context, t *tenant.Tenant, fn *v1.Function, call invoke.Async) (id string, err error)
	// Result leaves out why a function failed, unless details is set.
	Result(ctx context.Context, t store.Tenant, id string, details bool) (any, error)
	// Cancel deletes a call whose delivery has not begun.
	Cancel(ctx context.Context, t store.Tenant, id string) error
}

// readMode notes whether c asks to be async, and takes the headers that say so. It leaves that of a delay for takeDelay.
func (c *call) readMode() {
	if h := c.r.Header; h[invoke.HeaderMode] != nil || h[invoke.HeaderDedupKey] != nil {
		c.async = strings.EqualFold(h.Get(invoke.HeaderMode), string(v1.InvokeAsync))
		c.dedup = h.Get(invoke.HeaderDedupKey)
		delete(h, invoke.HeaderMode)
		delete(h, invoke.HeaderDedupKey)
	}
	c.async = c.async || c.r.Header[invoke.HeaderNotBefore] != nil
}

// takeDelay reads and removes the header by which c asks to wait, if it has one.
func (c *call) takeDelay() (wire.Delay, *failure) {
	values := c.r.Header[invoke.HeaderNotBefore]
	delete(c.r.Header, invoke.HeaderNotBefore)
	switch {
	case len(values) == 0:
		return wire.Delay{}, nil
	case c.isOutside() && !c.keyed: // Anybody could fill the tenant's backlog for a year.
		return wire.Delay{}, fail(wrongRole, "only a route that asks for a key takes %s; use such a route, or leave the header out",
			invoke.HeaderNotBefore)
	case len(values) > 1:
		return wire.Delay{}, fail(badDelay, "%s was given %d times; give it once", invoke.HeaderNotBefore, len(values))
	}
	delay, err := wire.ParseDelay(values[0], time.Now())
	if err != nil {
		return delay, fail(badDelay, "%s: %v", invoke.HeaderNotBefore, err)
	}
	return delay, nil
}

// isOutside reports whether c came through the public listener.
func (c *call) isOutside() bool { return !c.internal && c.sibling.Namespace == "" }

// serveAsync stores c, unless it has been refused on entry. The function's counts and spans
// are those of its attempts, so only a refusal at a limit is recorded here.
func (rt *Router) serveAsync(c *call, s *tenantState, f *function, began time.Time, why *failure) {
	if why == nil {
		why = rt.accept(c, s, f)
	}
	if why == nil {
		return
	}
	s.refuse(c, why)
	if why.limit != "" || c.limit != "" {
		rt.record(c, f, began, why)
	}
}

// accept answers 202 once c is on disk.
func (rt *Router) accept(c *call, s *tenantState, f *function) *failure {
	fn := s.objects.Get(f.key.Name())
	size := c.r.ContentLength
	switch {
	case fn == nil:
		return fail(noRoute, "no route matched: the function has been deleted")
	case f.refusesCalls():
		return errNotLive(f.key)
	case size > maxAsyncBody:
		return errTooLarge()
	case size < 0:
		size = maxAsyncBody
	}
	delay, why := c.takeDelay()
	if why != nil {
		return why
	}
	bodies := &s.bodies
	if c.isOutside() {
		bodies = &s.outsideBodies
	}
	if !bodies.Take(size + 1) {
		return overShare("bodies", "the tenant has its share of the memory for bodies that are being stored; send fewer at a time")
	}
	defer bodies.Add(-size - 1)
	stored, why := c.toStore()
	if why != nil {
		return why
	}
	stored.Key = f.key
	stored.Delay = delay
	stored.VersionUID = s.objects.VersionUID(f.key.Name())
	stored.Outside = c.isOutside()
	id, err := rt.opts.Queue.Accept(c.r.Context(), s.tenant, fn, stored)
	if err != nil {
		if met, ok := errors.AsType[*store.LimitError](err); ok {
			c.limit = met.Limit // the queue has counted it among the tenant's refusals
		}
		return storeFailure(err)
	}
	h := c.w.Header()
	h.Set(invoke.HeaderID, id)
	h.Set("Location", rt.location(c, s.tenant, id))
	c.mountedAt = ""
	c.finishHeader(http.StatusAccepted, h)
	reply.JSON(c.w, http.StatusAccepted, map[string]string{"invocationId": id})
	return nil
}

func errTooLarge() *failure {
	return fail(tooLarge, "an async call may have %d bytes of body and %d of URL and headers; store the data elsewhere, and send a link",
		maxAsyncBody, maxAsyncHead)
}

func storeFailure(err error) *failure {
	if errors.Is(err, store.ErrCallBegun) {
		return fail(callBegun, "%v", err)
	}
	kind := storeDown
	switch store.Status(err) {
	case http.StatusTooManyRequests:
		kind = backlogFull
	case http.StatusNotImplemented:
		kind = noStore
	case http.StatusNotFound:
		kind = noResult
	}
	return fail(kind, "%v", err)
}

// toStore reads c, and returns it as the function would get it now.
func (c *call) toStore() (stored invoke.Async, _ *failure) {
	r := c.r
	control := http.NewResponseController(c.w)
	_ = control.SetReadDeadline(time.Now().Add(bodyTime))
	body, err := io.ReadAll(io.LimitReader(r.Body, maxAsyncBody+1))
	if _, timedOut := errors.AsType[net.Error](err); timedOut {
		return stored, explain(errSlowClient, nil)
	} else if err != nil {
		return stored, fail(clientGone, "the client went away")
	}
	_ = control.SetReadDeadline(time.Time{})

	h := r.Header.Clone()
	// These are about the connection that brought it, or about a reply that its client does not get.
	for _, name := range []string{
		"Connection", "Upgrade", "Keep-Alive", "Te", "Trailer", "Expect", "Content-Length", "Proxy-Authorization", "Accept-Encoding",
	} {
		delete(h, name)
	}
	for _, field := range c.fields {
		h.Add(field.Name, field.Value)
	}
	h.Set(headerFullURL, c.askedURL())
	h.Set(headerRequestID, c.requestID)
	if client, _, err := net.SplitHostPort(r.RemoteAddr); err == nil {
		h.Add("X-Forwarded-For", client)
	}
	if r.TLS != nil {
		h.Set("X-Forwarded-Proto", "https")
	}
	head := len(c.target)
	for name, values := range h {
		for _, value := range values {
			head += len(name) + len(value)
		}
	}
	if len(body) > maxAsyncBody || head > maxAsyncHead {
		return stored, errTooLarge()
	}
	stored.Call = invoke.Call{Method: r.Method, Host: r.Host, Target: c.target, Header: h, Body: body}
	if c.dedup != "" { // A duplicate is told where the first call's reply is, so both must be the same caller's.
		stored.Dedup = fmt.Sprintf("%q", [][]string{
			{c.dedup, c.pattern, c.sibling.Namespace}, h["X-Tenon-Key"], h["Authorization"], h["Cookie"],
		})
	}
	return stored, nil
}

// location returns where c's caller can ask for its result. A sibling may ask for any of its tenant's.
// Anyone else gets a signed path, which also says whether it takes a key.
func (rt *Router) location(c *call, t *tenant.Tenant, id string) string {
	if c.sibling.Namespace != "" {
		return c.sibling.Base + siblingResults + id
	}
	return resultPath + t.Name + "/" + id + "/" + rt.ticket(t, id, c.keyed)
}

// ticket is the signature at the end of a result's path.
func (rt *Router) ticket(t *tenant.Tenant, id string, keyed bool) string {
	return fmt.Sprintf("%.16x", []byte(rt.opts.Key.Derive(fmt.Sprint("result:", t.UID, ":", id, ":", keyed))))
}

// A resultRef is what a path below resultPath says.
type resultRef struct {
	tenant *tenantState
	id     string
	signed bool // whether location has made the path; if not, the other fields mean nothing
	keyed  bool
}

func (rt *Router) readResultPath(path string) resultRef {
	namespace, rest, _ := strings.Cut(path[len(resultPath):], "/")
	s := rt.tenants.Get(namespace)
	last := max(strings.LastIndexByte(rest, '/'), 0)
	signed := func(keyed bool) bool {
		return s != nil && subtle.ConstantTimeCompare([]byte(rest[last:]), []byte("/"+rt.ticket(s.tenant, rest[:last], keyed))) == 1
	}
	keyed := signed(true)
	return resultRef{tenant: s, id: rest[:last], signed: keyed || signed(false), keyed: keyed}
}

// serveResult serves a path that location has made.
func (rt *Router) serveResult(c *call) {
	ref := rt.readResultPath(c.r.URL.Path)
	var allowed bool // each refusal below answers the call
	switch {
	case !ref.signed:
		rt.miss(c, false)
	case ref.keyed:
		allowed = rt.checkKey(c, ref.tenant.tenant.Name)
	default:
		allowed = rt.authenticate(c.w, c.r)
	}
	if allowed {
		rt.sendResult(c, ref.tenant, ref.id)
	}
}

// sendResult answers a request for a call's result, or to cancel the call.
func (rt *Router) sendResult(c *call, s *tenantState, id string) {
	// Callers with no key share their dedup keys, so one may learn the URL of another's call. They cannot cancel.
	cancels := c.r.Method == http.MethodDelete && (c.keyed || !c.isOutside())
	if c.r.Method != http.MethodGet && c.r.Method != http.MethodHead && !cancels {
		rt.miss(c, true)
		return
	}
	c.async, c.asksResult = true, true
	defer s.leave(c)
	if why := s.enter(c); why != nil {
		c.refuse(why)
		return
	}
	if cancels {
		rt.cancelCall(c, s, id)
		return
	}
	result, err := rt.opts.Queue.Result(c.r.Context(), store.Of(s.tenant), id, c.details)
	if err != nil {
		c.refuse(storeFailure(err))
		return
	}
	c.w.Header().Set("Cache-Control", "no-store")
	reply.JSON(c.w, http.StatusOK, result)
}

func (rt *Router) cancelCall(c *call, s *tenantState, id string) {
	if err := rt.opts.Queue.Cancel(c.r.Context(), store.Of(s.tenant), id); err != nil {
		c.refuse(storeFailure(err))
		return
	}
	c.w.WriteHeader(http.StatusNoContent)
}
