package wire

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	v1 "github.com/tenon-faas/tenon/api/v1"
)

// HeaderNotBefore makes a call async, and names the time of its first attempt. ParseDelay reads it.
const HeaderNotBefore = "X-Tenon-Not-Before"

// A Delay puts a call off until a time, or for a while. At most one of its fields is set.
type Delay struct {
	Until time.Time
	For   time.Duration
}

// ParseDelay reads an RFC 3339 time or a duration, up to a year from now.
func ParseDelay(text string, now time.Time) (Delay, error) {
	text = strings.TrimSpace(text)
	if isDuration := !strings.ContainsAny(text, "-:/"); isDuration {
		wait, err := ParseWait(text)
		return Delay{For: wait}, err
	}
	until, err := time.Parse(time.RFC3339, strings.ToUpper(text)) // RFC 3339 allows t and z, and Go does not
	switch {
	case err != nil:
		return Delay{}, fmt.Errorf(`%.40q is no time; write one with its zone, such as "2030-05-17T09:00:00Z", or a duration such as "5m"`, text)
	case until.Sub(now) > LongestWait:
		return Delay{}, fmt.Errorf("%.40q is over a year away, which is the longest wait", text)
	}
	return Delay{Until: until}, nil
}

// A CallState is how far an async call has come.
type CallState string

// The states of an async call. One that has failed is a dead letter.
const (
	CallQueued    CallState = "queued"
	CallRunning   CallState = "running"
	CallSucceeded CallState = "succeeded"
	CallFailed    CallState = "failed"
)

// Ended reports whether the call gets no further attempt.
func (s CallState) Ended() bool { return s == CallSucceeded || s == CallFailed }

// A CallResult is how far an async call has come, and what the function answered.
type CallResult struct {
	ID            string     `json:"id"`
	Function      string     `json:"function"`
	State         CallState  `json:"state" enum:"queued,running,succeeded,failed"`
	Attempts      int        `json:"attempts"`
	Reason        string     `json:"reason,omitempty" doc:"Why it has failed"`
	EnqueuedAt    time.Time  `json:"enqueuedAt"`
	NextAttemptAt time.Time  `json:"nextAttemptAt,omitzero"`
	EndedAt       time.Time  `json:"endedAt,omitzero"`
	Reply         *CallReply `json:"reply,omitempty" doc:"The reply to the latest attempt"`
}

// A CallReply is what a function answered to an async call.
type CallReply struct {
	Status      int    `json:"status" doc:"0 if no reply came"`
	ContentType string `json:"contentType,omitempty"`
	Body        string `json:"body,omitempty" doc:"The body, if it is UTF-8"`
	Binary      []byte `json:"bodyBase64,omitempty" doc:"The body, if it is not"`
	Truncated   bool   `json:"truncated,omitempty" doc:"Only the start of the body was kept"`
}

// An ExportedCall is an async call as an export has it.
type ExportedCall struct {
	CallResult

	Envelope *Envelope `json:"envelope,omitempty" doc:"The request, unless the call has succeeded"`
}

// A DeadLetter is an async call that has failed.
type DeadLetter struct {
	ID         string     `json:"id"`
	Namespace  string     `json:"namespace"`
	Function   string     `json:"function"`
	Reason     string     `json:"reason"`
	Attempts   int        `json:"attempts"`
	EnqueuedAt time.Time  `json:"enqueuedAt"`
	DiedAt     time.Time  `json:"diedAt"`
	Envelope   *Envelope  `json:"envelope,omitempty" doc:"The request. A list leaves it out"`
	Reply      *CallReply `json:"reply,omitempty" doc:"The last reply. A list leaves it out"`
}

// An Envelope is the request of an async call, and the rules for its delivery.
type Envelope struct {
	Version            string          `json:"version" doc:"Of this format"`
	Namespace          string          `json:"namespace"`
	Function           string          `json:"function"`
	FunctionVersion    string          `json:"functionVersion,omitempty"`
	Method             string          `json:"method"`
	Host               string          `json:"host,omitempty"`
	Path               string          `json:"path"`
	Query              string          `json:"query,omitempty"`
	Headers            http.Header     `json:"headers,omitempty" doc:"Authorization and Cookie are hidden"`
	Body               []byte          `json:"body,omitempty"`
	EnqueueTime        time.Time       `json:"enqueueTime"`
	NotBefore          time.Time       `json:"notBefore,omitzero" doc:"The time until which it was delayed, from which maxAge counts"`
	FunctionVersionUID string          `json:"functionVersionUID,omitempty"`
	Outside            bool            `json:"outside,omitempty" doc:"It came through the public listener"`
	ReplyTopic         string          `json:"replyTopic,omitempty" doc:"The topic that gets the reply"`
	Depth              int             `json:"depth" doc:"How many destinations have led to the call"`
	Policy             DeliveryPolicy  `json:"policy"`
	OnSuccess          *v1.Destination `json:"onSuccess,omitempty"`
	OnFailure          *v1.Destination `json:"onFailure,omitempty"`
}

// A DeliveryPolicy says how often, and for how long, an async call is tried.
type DeliveryPolicy struct {
	MaxAttempts int    `json:"maxAttempts"`
	BackoffBase string `json:"backoffBase" example:"1s"`
	BackoffCap  string `json:"backoffCap" example:"5m0s"`
	Jitter      bool   `json:"jitter"`
	MaxAge      string `json:"maxAge" example:"6h0m0s"`
}

// A Count says how many dead letters were redriven or purged.
type Count struct {
	Count int `json:"count"`
}
