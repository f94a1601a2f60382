package router

import (
	"context"
	"errors"
	"net/http"
	"syscall"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/tenon-faas/tenon/internal/invoke"
	"github.com/tenon-faas/tenon/internal/router/edge/cors"
	"github.com/tenon-faas/tenon/internal/router/proxy"
)

const (
	headerRequestID = invoke.HeaderRequestID
	headerFullURL   = "X-Fission-Full-Url"
	headerPrefix    = "X-Fission-Prefix"
	headerRouteMiss = "X-Fission-Route-Miss"

	// maxAttempts bounds the instances tried for one call. Only a failure to
	// connect is tried again.
	maxAttempts = 10
)

// A call is one request on its way to a function.
type call struct {
	w http.ResponseWriter
	r *http.Request

	requestID string
	target    string // escaped path and query, as the function sees them
	fullURL   string // as the caller asked for it; empty if that is the request's own
	pattern   string // of the trigger, for metrics
	mountedAt string // the prefix that an app's redirects get
	fields    []proxy.Field
	cors      *cors.Policy
	body      *body // nil if the request has none
	internal  bool  // it came through the internal listener
	hops      int   // routers that it has passed through
	details   bool  // whether the caller may read what the function threw, or why it did not start
	keyed     bool  // its route asks for a key

	kind     invoke.Kind // empty unless Tenon itself has made it
	delivery bool        // it is accepted work, which waits if it does not reach the function
	replayed bool        // it is the delivery of an async call
	loaded   http.Header // what the answer to a load says

	async      bool // it is to be stored
	asksResult bool // of an async call, which is no call to the tenant's limits
	dedup      string
	sibling    invoke.Caller // zero unless it came through TENON_URL
	depth      int           // calls between functions that led to it

	called     *function // that it is for; with a volume, the live version's calls go to the function's instance
	unanswered *instance // that has it, until the reply begins

	span      trace.Span // nil without traces
	viaPeer   bool
	reached   bool   // the function may have had it
	threw     bool   // the reply is the runtime's, for an exception
	instance  string // the ID of the last that it was sent to
	limit     string // that refused it, if one did
	moved     proxy.Moved
	status    int
	repliedAt time.Time
	room      [8]proxy.Field // for fields
}

func (rt *Router) newCall(w http.ResponseWriter, r *http.Request) *call {
	c, ok := rt.calls.Get().(*call)
	if !ok {
		c = new(call)
	}
	c.w = w
	c.r = r
	c.requestID = requestID(r.Header)
	c.details = rt.opts.ErrorDetails
	c.fields = c.room[:0]
	return c
}

// recycle keeps the memory of a call that has ended for the next one.
func (rt *Router) recycle(c *call) {
	*c = call{}
	rt.calls.Put(c)
}

// serveCall takes c to a function of a tenant, and answers it.
func (rt *Router) serveCall(c *call, namespace, name string) {
	s := rt.tenants.Get(namespace)
	var f *function
	var fn *spec
	if s != nil {
		// A stored call meets a canary when it is delivered, since the canary's version may be gone by then.
		f = s.pick(name, c.hops == 0 && !c.async && !c.isTrial())
		if f != nil {
			fn = f.spec.Load()
		}
	}
	if fn == nil || !fn.container && fn.site == nil && !fn.mayBeProgram(c) && reachesControlPath(c.target) {
		rt.miss(c, false)
		return
	}

	began := time.Now()
	why := s.enter(c)
	defer s.leave(c)
	if c.async {
		rt.serveAsync(c, s, f, began, why)
		return
	}
	if rt.opts.Tracer != nil {
		defer c.beginSpan(rt.opts.Tracer, f)()
	}
	if why == nil {
		why = rt.answer(c, f, fn, name)
	}
	answered := c.status != 0
	if why != nil {
		if why.kind == clientGone && errors.Is(context.Cause(c.r.Context()), http.ErrServerClosed) {
			why = fail(drainEnded, "the router stopped, and the drain timeout passed")
		}
		s.count(why)
		s.logFailure(c, f.key.Function, why)
		if !answered {
			c.refuse(why)
		}
	}
	rt.record(c, f, began, why)
	if why != nil && answered {
		panic(http.ErrAbortHandler) // so that the client cannot take half a reply for a whole one
	}
}

func (c *call) askedURL() string {
	if c.fullURL == "" {
		return c.r.URL.RequestURI()
	}
	return c.fullURL
}

// setFields gives c, after its first own fields, those that tell the function about itself and the call.
func (c *call) setFields(own int, fn *spec) {
	c.fields = c.fields[:own]
	if c.hops == 0 {
		c.fields = append(c.fields, fn.headers...)
		c.fields = append(c.fields, proxy.Field{Name: headerFullURL, Value: c.askedURL()})
	}
	c.fields = append(c.fields, proxy.Field{Name: headerRequestID, Value: c.requestID})
}

// send finds c a slot and proxies it.
func (rt *Router) send(c *call, called *function, fn *spec) *failure {
	own := len(c.fields)
	c.setFields(own, fn)
	c.called = called
	mayReachControl := fn.container || fn.mayBeProgram(c) // or else serveCall has checked the path
	for attempt := 1; ; attempt++ {
		f, why := called.servedBy(c)
		if why != nil {
			return why
		}
		var queuedAt time.Time
		slot, why := f.acquire(c.r.Context(), fn, c.hops < maxHops, affinity(c.r, fn.sticky), func() { queuedAt = time.Now() })
		if c.span != nil && !queuedAt.IsZero() {
			c.traceWait(rt.opts.Tracer, queuedAt, slot.cold)
		}
		if why != nil && why.kind == notLive && attempt < maxAttempts {
			continue // The function has got a volume while the call was waiting.
		}
		if why != nil {
			return why
		}
		if f != called && !called.volumeRole().Live { // A release has gone live while the call was waiting.
			f.release(slot.instance, false)
			return errNotLive(called.key)
		}
		if now := called.spec.Load(); now != fn && now != nil && now.site == nil { // The call gets the limits of the code that it gets.
			fn = now
			c.setFields(own, fn)
		}
		if mayReachControl && slot.isRuntime(fn) && reachesControlPath(c.target) {
			f.release(slot.instance, false)
			return fail(noRoute, "no route matched")
		}
		var err error
		if c.kind == invoke.KindLoad && !slot.peer {
			err = rt.answerLoad(c, f, fn, slot.instance)
		} else {
			err = rt.forward(c, f, fn, slot.instance)
		}
		if err == nil {
			return nil
		}
		if !errors.Is(err, proxy.ErrConnect) || attempt == maxAttempts {
			return explain(err, fn)
		}
	}
}

// forward sends c to an instance, and releases its slot there.
func (rt *Router) forward(c *call, f *function, fn *spec, in *instance) (err error) {
	c.body.beginAttempt()
	defer func() {
		// An instance that did not answer may be dying, or stuck in that call.
		silent := c.status == 0 && (errors.Is(err, proxy.ErrBroken) || errors.Is(err, proxy.ErrTimeout))
		if silent && c.body.heldUp() {
			silent, err = false, errSlowClient
		}
		if silent && !in.peer && errors.Is(err, proxy.ErrBroken) {
			if cause := f.awaitEnding(c.r.Context(), in); cause != "" {
				err = endedError(cause)
			}
		}
		unreachable := errors.Is(err, proxy.ErrConnect) && !errors.Is(err, syscall.EMFILE)
		// The function may still be at work on a cancelled attempt, and only the end of its instance stops it.
		cancelled := errors.Is(err, proxy.ErrClientGone) && c.isAsyncAttempt() && !in.Shared
		f.release(in, unreachable || (silent || cancelled) && !in.peer)
	}()
	if c.span != nil {
		defer c.traceForward(rt.opts.Tracer, in)()
	}
	if !in.peer && (c.depth > 0 || in.lastDepth.Load() > 0) {
		defer f.noteDepth(in, c.depth)()
	}
	r := c.r
	out := proxy.Call{
		Target:  c.target,
		Header:  c.fields,
		Raw:     c.hops > 0,
		Program: in.Program,
		Timeout: fn.timeout,
		Idle:    fn.idle,
		Reply:   c.finishHeader,
		Moved:   &c.moved,
	}
	if c.kind == invoke.KindRun { // Each of its steps has a timeout of its own.
		out.Timeout, out.Idle = 0, 0
	}
	out.Screen = c.conceal
	out.Once = c.internal && c.hops == 0 // a timer fires at most once, whatever its method
	if !in.peer {
		c.instance = in.ID
	}
	c.viaPeer = in.peer
	switch {
	case in.peer:
		rt.asHop(&out, c, c.called.key, fn)
	case !in.Shared && !fn.streaming && !c.isAsyncAttempt():
		// The function goes on when its caller gives up, so the slot stays taken
		// until it has answered. An app is told, as it would be alone, and may hang up instead.
		out.HoldUntilReply = true
		out.TellWhenLeft = fn.app || in.Program
	}
	if c.hops > 0 {
		r.Host = in.Addr
	}
	c.reached = true
	c.unanswered = in
	defer c.leaveInstance(in)
	_, err = in.upstream.Forward(in.ctx, c.w, r, &out)
	if errors.Is(err, context.Canceled) && errors.Is(context.Cause(in.ctx), errStreamCut) {
		err = errStreamCut
	}
	if errors.Is(err, proxy.ErrConnect) {
		c.reached = false
	}
	return err
}

// leaveInstance undoes what finishHeader has counted in the instance that c was sent to.
func (c *call) leaveInstance(in *instance) {
	if c.unanswered == nil {
		in.replying.Add(-1)
	}
	c.unanswered = nil
}

// isAsyncAttempt reports whether c delivers an async call or a run, here or for another router.
// Its caller gives up only if the call may be delivered again.
func (c *call) isAsyncAttempt() bool {
	return c.internal && (c.kind == invoke.KindRun || c.r.Header[invoke.HeaderID] != nil)
}

// miss answers a request that is for no function.
func (rt *Router) miss(c *call, otherMethod bool) {
	rt.misses.count(c.r.Method, otherMethod)
	if otherMethod {
		c.refuse(fail(wrongMethod, "a route has this path, but not this method"))
	} else if rt.opts.Routes.OnlyDefaultAt(c.r.Host) {
		c.refuse(fail(noRoute, "no route matched: this host serves only the tenant default; "+
			"call another at its own host, or start Tenon with --shared-routes"))
	} else {
		c.refuse(fail(noRoute, "no route matched"))
	}
}
