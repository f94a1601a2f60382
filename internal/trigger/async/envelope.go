package async

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/invoke"
	"github.com/tenon-faas/tenon/internal/lease"
	"github.com/tenon-faas/tenon/internal/store"
)

const (
	// idPrefix begins an ID outside the store.
	idPrefix = "asyncinv/"
	// formatVersion is the version of the format of an Envelope, and of an invocationRecord.
	formatVersion = "1.0"
)

// An Envelope is a stored request. Calls outlive an upgrade, so fields can only be added.
// The API shows those that wire.Envelope has too.
type Envelope struct {
	Version         string      `json:"version"`
	Namespace       string      `json:"namespace"`
	Function        string      `json:"function"`
	FunctionVersion string      `json:"functionVersion,omitempty"`
	Method          string      `json:"method"`
	Host            string      `json:"host,omitempty"`
	Path            string      `json:"path"`
	Query           string      `json:"query,omitempty"`
	Headers         http.Header `json:"headers,omitempty"`
	Body            []byte      `json:"body,omitempty"`
	EnqueueTime     time.Time   `json:"enqueueTime"`
	// FunctionVersionUID is missing from a message's dead letter, and from calls that earlier releases stored.
	FunctionVersionUID types.UID `json:"functionVersionUID,omitempty"`
	// NotBefore is the time until which it was delayed, by the database's clock.
	NotBefore time.Time `json:"notBefore,omitzero"`
	// Outside says that it came through the public listener.
	Outside bool `json:"outside,omitempty"`
	// ReplyTopic is the built-in topic that gets the reply to a message that is redriven.
	ReplyTopic string `json:"replyTopic,omitempty"`
	// Depth counts the destinations that led to the call.
	Depth     int             `json:"depth"`
	Policy    Policy          `json:"policy"`
	OnSuccess *v1.Destination `json:"onSuccess,omitempty"`
	OnFailure *v1.Destination `json:"onFailure,omitempty"`
}

// A Policy is a function's v1.Invocation, with the defaults filled in.
type Policy struct {
	MaxAttempts int             `json:"maxAttempts"`
	BackoffBase metav1.Duration `json:"backoffBase"`
	BackoffCap  metav1.Duration `json:"backoffCap"`
	Jitter      bool            `json:"jitter"`
	MaxAge      metav1.Duration `json:"maxAge"`
}

func policyOf(spec v1.Invocation) Policy {
	retry := spec.Retry
	base := durationOr(retry.BackoffBase, time.Second)
	return Policy{
		MaxAttempts: int(cmp.Or(retry.MaxAttempts, 3)),
		BackoffBase: base,
		BackoffCap:  durationOr(retry.BackoffCap, max(base.Duration, 5*time.Minute)),
		Jitter:      retry.Jitter == nil || *retry.Jitter,
		MaxAge:      durationOr(spec.MaxAge, 6*time.Hour),
	}
}

func durationOr(d *metav1.Duration, fallback time.Duration) metav1.Duration {
	if d == nil || d.Duration == 0 {
		return metav1.Duration{Duration: fallback}
	}
	return *d
}

// An origin says what has led to a call. It is zero for a call that a client has made.
type origin struct {
	depth      int    // how many destinations have led to the call
	replyTopic string // the topic that gets the reply, if the call is a queue's message
}

// newCall returns a call to fn as the store takes it, with fn's present policy and destinations.
// Of a delay it reads only the time.
func newCall(fn *v1.Function, call invoke.Async, from origin) store.NewCall {
	spec := cmp.Or(fn.Spec.Invocation, &v1.Invocation{})
	now := time.Now()
	e := Envelope{
		Version: formatVersion, Namespace: call.Namespace, Function: fn.Name,
		FunctionVersion: call.Version, FunctionVersionUID: call.VersionUID,
		Method: call.Method, Host: call.Host, Headers: call.Header, Body: call.Body, Outside: call.Outside,
		EnqueueTime: now.UTC(), NotBefore: call.Delay.Until.UTC(), Depth: from.depth, ReplyTopic: from.replyTopic,
		Policy: policyOf(*spec), OnSuccess: spec.OnSuccess, OnFailure: spec.OnFailure,
	}
	if e.ReplyTopic != "" { // The topic takes the place of the function's destination, as it does for any message.
		e.OnSuccess = nil
	}
	e.Path, e.Query, _ = strings.Cut(call.Target, "?")
	c := store.NewCall{ID: call.ID, Function: fn.Name, Repeated: call.ID != "", Outside: call.Outside, Request: encode(e), Due: e.NotBefore}
	if c.ID == "" { // An ID begins with the time, so that new rows lie together
		random := make([]byte, 10)
		_, _ = rand.Read(random) // it never fails
		c.ID = fmt.Sprintf("%012x%x", now.UnixMilli(), random)
	}
	if call.Dedup != "" {
		c.Dedup = fn.Name + "/" + call.Dedup
	}
	return c
}

// call returns the request as it is sent, with headers of its own.
func (e *Envelope) call() invoke.Call {
	c := invoke.Call{
		Key:    lease.Key{Namespace: e.Namespace, Function: e.Function, Version: e.FunctionVersion},
		Method: e.Method, Host: e.Host, Target: e.Path, Header: http.Header{"User-Agent": {""}}, Body: e.Body, Replay: true,
	}
	maps.Copy(c.Header, e.Headers)
	if e.Query != "" {
		c.Target += "?" + e.Query
	}
	return c
}

// requestID returns what names a call in the log. e may be nil.
func (e *Envelope) requestID(c store.Call) string {
	if e == nil {
		return idPrefix + c.ID
	}
	return cmp.Or(e.Headers.Get(invoke.HeaderRequestID), idPrefix+c.ID)
}

// maxPayload is how much of a reply is kept, and the most of a request that a destination gets.
const maxPayload = 64 << 10

// maxTopicReply is the largest reply that a topic gets. A queue's consumer has the same limit.
const maxTopicReply = 1 << 20

// A storedReply is the reply to a call's latest attempt. Its Status is 0 if none came.
type storedReply struct {
	Status      int    `json:"status"`
	ContentType string `json:"contentType,omitempty"`
	Body        []byte `json:"body,omitempty"`
	Truncated   bool   `json:"truncated,omitempty"`
}

// excerpt returns the reply with no more of its body than is stored.
func (r storedReply) excerpt() storedReply {
	if len(r.Body) > maxPayload {
		r.Body = r.Body[:maxPayload]
		r.Truncated = true
	}
	return r
}

// replyLimit returns how much of a reply's body is read into memory.
func (e *Envelope) replyLimit() int64 {
	if e.ReplyTopic != "" {
		return maxTopicReply
	}
	return maxPayload
}

func encode(value any) []byte {
	text, _ := json.Marshal(value) // the types of this package always encode
	return text
}

// decode returns nil for what cannot be read.
func decode[T any](text []byte) (value *T) {
	if json.Unmarshal(text, &value) != nil {
		return nil
	}
	return value
}
