package router

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tenon-faas/tenon/internal/base/sign"
	"github.com/tenon-faas/tenon/internal/invoke"
	"github.com/tenon-faas/tenon/internal/lease"
	"github.com/tenon-faas/tenon/internal/router/edge/cors"
	"github.com/tenon-faas/tenon/internal/router/proxy"
)

const (
	// functionPath begins Fission's URL of a function: /fission-function/[<namespace>/]<name>[/…].
	functionPath = "/fission-function/"

	// Fission's signature covers the body, which is therefore read first.
	maxSignedBody = 64 << 20
)

// Internal returns the handler of the listener for signed requests.
func (rt *Router) Internal() http.Handler { return http.HandlerFunc(rt.serveInternal) }

func (rt *Router) serveInternal(w http.ResponseWriter, r *http.Request) {
	c := rt.newCall(w, r)
	defer rt.recycle(c)
	if r.URL.Path == proofPath {
		_, _ = io.WriteString(w, rt.opts.Holder.ID)
		return
	}
	c.cors = new(cors.Policy)
	c.internal = true
	c.details = true // for an outside caller, the first router conceals the cause, or the one that serves the result
	if c.cors.Preflight(w, r) {
		return
	}
	c.kind = kindOf(r.URL.Path)
	own := c.kind != ""
	if err := rt.verify(w, r, own); err != nil {
		if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
			w.WriteHeader(http.StatusRequestEntityTooLarge)
		} else {
			c.refuse(fail(noKey, "the request's signature is wrong or too old"))
		}
		return
	}
	var namespace, name string
	if own {
		namespace, name = parseOwnURL(c)
		c.fullURL = fissionURL(namespace, name, c.target)
	} else if strings.HasPrefix(r.URL.Path, functionPath) {
		namespace, name = rt.parseFunctionURL(c)
	}
	dropHeaders(r.Header, "x-fission-auth-", "x-fission-request-id")
	if c.kind != invoke.KindRun { // A message's headers are its sender's to choose.
		dropHeaders(r.Header, "x-fission-run")
	}
	c.depth = depthIn(r.Header)
	switch {
	case c.replayed:
		// Its reply goes to whoever made it, and it has the client's address already.
		c.fullURL = cmp.Or(r.Header.Get(headerFullURL), c.fullURL)
		r.RemoteAddr = ""
		dropHeaders(r.Header, "x-fission-function-", "x-fission-full-url")
		if rt.opts.Login != nil && rt.opts.Login.Check(r) == nil { // an earlier release has stored it
			delete(r.Header, "Authorization")
		}
	case c.hops == 0:
		c.readMode()
		c.async = c.async && r.Header[invoke.HeaderID] == nil
		dropHeaders(r.Header, "x-fission-function-", "x-fission-params-", "x-fission-full-url")
	}
	rt.serveCall(c, namespace, name)
}

func (rt *Router) verify(w http.ResponseWriter, r *http.Request, own bool) error {
	now := time.Now()
	if own {
		return rt.ownKey.Verify(r, nil, now)
	}
	if err := sign.Fresh(r, now); err != nil {
		return err
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxSignedBody))
	if err != nil {
		return err
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	sum := sha256.Sum256(body)
	return rt.internalKey.Verify(r, sum[:], now)
}

// parseFunctionURL reads a URL under functionPath. Functions of the namespace
// default have no namespace in theirs, so where both readings name a function,
// the one with a namespace wins.
func (rt *Router) parseFunctionURL(c *call) (namespace, name string) {
	first, rest, _ := strings.Cut(c.r.URL.Path[len(functionPath):], "/")
	second, _, _ := strings.Cut(rest, "/")
	namespace, name = "default", first
	length := len(functionPath) + len(first)
	if s := rt.tenants.Get(first); s != nil && first != "default" && s.objects.Get(s.objects.Pick(second)) != nil {
		namespace = first
		name = second
		length += 1 + len(second)
	}
	c.target = targetAfter(c.r.URL, length)
	return namespace, name
}

// kindOf returns that of a path which package invoke has made, or "".
func kindOf(path string) invoke.Kind {
	first, _, more := strings.Cut(strings.TrimPrefix(path, "/"), "/")
	switch kind := invoke.Kind(first); kind {
	case invoke.KindCall, invoke.KindLoad, invoke.KindTrial, invoke.KindRun:
		if more {
			return kind
		}
	}
	return ""
}

func parseOwnURL(c *call) (namespace, name string) {
	parts := strings.SplitN(c.r.URL.Path[len(c.kind)+len("//"):], "/", 4)
	if len(parts) < 4 {
		return "", ""
	}
	c.hops, _ = strconv.Atoi(parts[0])
	c.replayed = parts[0] == invoke.Replayed
	c.delivery = c.replayed || parts[0] == invoke.Delivered
	c.target = targetAfter(c.r.URL, len(c.r.URL.Path)-len(parts[3])-1)
	return parts[1], parts[2]
}

// fissionURL returns the path and query by which one of Fission's own parts would
// call a function. It is what the function is told was asked for.
func fissionURL(namespace, name, target string) string {
	if target == "/" || strings.HasPrefix(target, "/?") {
		target = target[1:]
	}
	return functionPath + strings.TrimPrefix(namespace+"/", "default/") + name + target
}

// asHop readdresses out to the router that holds a lease. That router keeps the
// function's time limits, so this one's are lengthened by its queueing.
func (rt *Router) asHop(out *proxy.Call, c *call, key lease.Key, fn *spec) {
	out.Target = invoke.Target(c.kind, c.hops+1, key, c.target)
	signed := http.Header{}
	rt.ownKey.Sign(signed, c.r.Method, out.Target, nil, time.Now())
	out.Header = slices.Clip(out.Header)
	for name, values := range signed {
		out.Header = append(out.Header, proxy.Field{Name: name, Value: values[0]})
	}
	if successor := rt.successor.Load(); successor != nil {
		out.Header = append(out.Header, proxy.Field{Name: successor.Header, Value: successor.Value})
	}
	queueing := fn.startTimeout + 2*rt.opts.QueueTimeout
	if fn.volume.Single {
		queueing += longestSwitch
	}
	if out.Timeout > 0 {
		out.Timeout += queueing
	}
	if out.Idle > 0 {
		out.Idle += queueing
	}
}
