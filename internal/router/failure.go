package router

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"syscall"
	"time"

	"github.com/tenon-faas/tenon/internal/invoke"
	"github.com/tenon-faas/tenon/internal/router/proxy"
	"github.com/tenon-faas/tenon/internal/usage"
)

// A failureKind is a way in which the router, not the function, ends a call.
type failureKind int

const (
	noRoute failureKind = iota
	wrongMethod
	noKey
	wrongRole
	overLimit
	rateLimited
	overQuota
	startFailed
	unavailable
	refused
	dialFailed
	broken
	timedOut
	streamIdle
	streamTooLong
	drainEnded
	routeBroken
	tooDeep
	backlogFull
	storeDown
	tenantPaused
	noStore
	clientSlow
	tooLarge
	noResult
	badDelay
	callBegun
	notLive
	streamCut
	clientGone
	failureKinds // how many there are
)

// statusClientGone is only ever seen in metrics.
const statusClientGone = 499

// describe returns Fission's status, component and reason for k, where it has them.
func (k failureKind) describe() (status int, component, reason string) {
	d := [failureKinds]struct {
		status            int
		component, reason string
	}{
		noRoute:       {http.StatusNotFound, "router", "no_route"},
		wrongMethod:   {http.StatusMethodNotAllowed, "router", "method_not_allowed"},
		noKey:         {http.StatusUnauthorized, "router", "unauthorized"},
		wrongRole:     {http.StatusForbidden, "router", "forbidden"},
		overLimit:     {http.StatusTooManyRequests, "executor", "capacity_exceeded"},
		rateLimited:   {http.StatusTooManyRequests, "router", "rate_limited"},
		overQuota:     {http.StatusTooManyRequests, "router", "quota_exceeded"},
		startFailed:   {http.StatusInternalServerError, "executor", "specialization_failed"},
		unavailable:   {http.StatusInternalServerError, "executor", "executor_unavailable"},
		refused:       {http.StatusInternalServerError, "function", "connection_refused"},
		dialFailed:    {http.StatusInternalServerError, "function", "dial_error"},
		broken:        {http.StatusInternalServerError, "function", "function_error"},
		timedOut:      {http.StatusGatewayTimeout, "timeout", "function_timeout"},
		streamIdle:    {http.StatusGatewayTimeout, "timeout", "stream_idle"},
		streamTooLong: {http.StatusGatewayTimeout, "timeout", "stream_max_duration"},
		drainEnded:    {http.StatusServiceUnavailable, "router", "drain_timeout"},
		routeBroken:   {http.StatusServiceUnavailable, "router", "route_unavailable"},
		tooDeep:       {http.StatusLoopDetected, "router", "call_loop"},
		backlogFull:   {http.StatusTooManyRequests, "router", "backlog_full"},
		storeDown:     {http.StatusServiceUnavailable, "router", "store_unavailable"},
		tenantPaused:  {http.StatusServiceUnavailable, "router", "tenant_paused"},
		noStore:       {http.StatusNotImplemented, "router", "no_store"},
		tooLarge:      {http.StatusRequestEntityTooLarge, "client", "request_too_large"},
		noResult:      {http.StatusNotFound, "router", "no_result"},
		badDelay:      {http.StatusBadRequest, "client", "bad_delay"},
		callBegun:     {http.StatusConflict, "router", "call_begun"},
		notLive:       {http.StatusConflict, "router", "version_not_live"},
		streamCut:     {http.StatusServiceUnavailable, "router", "stream_cut"},
		clientSlow:    {http.StatusRequestTimeout, "client", "request_timeout"},
		clientGone:    {statusClientGone, "router", "client_disconnect"},
	}[k]
	return d.status, d.component, d.reason
}

type failure struct {
	kind    failureKind
	message string
	limit   string // names the limit or share that was met, if one was
}

func fail(kind failureKind, format string, args ...any) *failure {
	return &failure{kind: kind, message: fmt.Sprintf(format, args...)}
}

// overShare is the failure of a call that has met the limit or share of that name.
func overShare(limit, format string, args ...any) *failure {
	return &failure{kind: overLimit, limit: limit, message: fmt.Sprintf(format, args...)}
}

// explain turns an error of the proxy into a failure. It keeps addresses out of it.
func explain(err error, s *spec) *failure {
	switch ended, known := errors.AsType[endedError](err); {
	case known:
		return fail(broken, "the function %v", ended)
	case errors.Is(err, errStreamCut):
		return fail(streamCut, "%v", errStreamCut)
	case errors.Is(err, errSlowClient):
		return fail(clientSlow, "the request's body did not arrive in time")
	case errors.Is(err, proxy.ErrConnect) && errors.Is(err, syscall.ECONNREFUSED):
		return fail(refused, "the function's instances refuse connections")
	case errors.Is(err, proxy.ErrConnect):
		return fail(dialFailed, "the function's instances cannot be reached")
	case errors.Is(err, proxy.ErrTimeout) && s.streaming:
		return fail(streamTooLong, "the function did not answer within its maxDurationSeconds of %v", s.timeout)
	case errors.Is(err, proxy.ErrTimeout):
		return fail(timedOut, "the function did not answer within its functionTimeout of %v", s.timeout)
	case errors.Is(err, proxy.ErrIdle):
		return fail(streamIdle, "the function was silent for its idleTimeoutSeconds of %v", s.idle)
	case errors.Is(err, proxy.ErrClientGone):
		return fail(clientGone, "the client went away")
	case errors.Is(err, proxy.ErrBroken):
		return fail(broken, "the function exited or closed the connection without answering; `tenon fn logs` shows its output")
	default:
		return fail(drainEnded, "the call was cut because its tenant left, or Tenon stopped, and the drain timeout passed")
	}
}

// An endedError says why the instance that had a call ended.
type endedError string

func (e endedError) Error() string { return string(e) }

// refuse answers a call with a failure.
func (c *call) refuse(f *failure) {
	status, component, reason := f.kind.describe()
	body := struct {
		Component string `json:"component"`
		Reason    string `json:"reason"`
		RequestID string `json:"requestId"`
		TraceID   string `json:"traceId,omitempty"`
		Message   string `json:"message"`
	}{component, reason, c.requestID, c.traceID(), f.message}
	if f.kind == startFailed && !c.details {
		body.Message = invoke.UnloadedMessage
	}
	h := c.w.Header()
	c.finishHeader(status, h)
	h.Set("Content-Type", "application/json")
	h.Set(invoke.HeaderComponent, component)
	switch {
	case f.kind == overQuota:
		h.Set("Retry-After", usage.MonthOf(time.Now()).AddDate(0, 1, 0).Format(http.TimeFormat))
	case status == http.StatusTooManyRequests:
		h.Set("Retry-After", "1")
	case status == http.StatusUnauthorized:
		h.Set("WWW-Authenticate", "Bearer")
	case status == http.StatusNotFound:
		h.Set(headerRouteMiss, "1")
	}
	c.w.WriteHeader(status)
	_ = json.NewEncoder(c.w).Encode(body) // if the client has gone, there is nobody to tell
}
