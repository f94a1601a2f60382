package workflow

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/tenon-faas/tenon/internal/store"
	"github.com/tenon-faas/tenon/internal/wire"
)

// A delivery is the body of the call that has a function run its workflow.
type delivery struct {
	Workflow string `json:"workflow"`
	ID       string `json:"id"`
	// Key is what the idempotency keys of its steps begin with.
	Key   string          `json:"key"`
	Claim string          `json:"claim"`
	Input json.RawMessage `json:"input,omitempty"`
	// TimeoutMs is that of a step which names none.
	TimeoutMs int64 `json:"timeoutMs"`
	// Seen is for the first report.
	Seen int `json:"seen"`
	// Steps has those that wait, and then the others in the order in which they have ended.
	Steps []entry `json:"steps"`
}

// An entry is what a runtime needs of a step in the journal.
type entry struct {
	Number int             `json:"number"`
	Kind   wire.StepKind   `json:"kind"`
	Name   string          `json:"name"`
	Order  int             `json:"order,omitempty"`
	Result json.RawMessage `json:"result,omitempty"`
	Error  *wire.StepError `json:"error,omitempty"`
}

func entryOf(s store.Step) entry {
	e := entry{Number: s.Number, Kind: s.Kind, Name: s.Name, Order: s.Order, Result: s.Result}
	if s.State == wire.StepFailed {
		e.Error = s.Error
	}
	return e
}

func byOrder(a, b entry) int { return cmp.Compare(a.Order, b.Order) }

// A report is what a runtime says whenever the code can go no further without an answer. It may be repeated.
type report struct {
	Claim string `json:"claim"`
	// Seen is the highest order that the runtime has been told of.
	Seen  int          `json:"seen"`
	Steps []stepReport `json:"steps"`
	// Awaiting has the numbers of the waiting steps that the code needs. One that has lost a race is not among them.
	Awaiting []int `json:"awaiting"`
	// Busy says that a step is running, or that more is to be reported.
	Busy bool `json:"busy"`
}

// A stepReport tells of a new step, or of the end of an attempt.
type stepReport struct {
	Number int           `json:"number"`
	Kind   wire.StepKind `json:"kind"`
	Name   string        `json:"name"`
	After  int           `json:"after"`

	// These are the options as the code has given them. Only Go reads durations.
	Duration string `json:"duration"`
	Until    string `json:"until"`
	Timeout  string `json:"timeout"`
	Delay    string `json:"delay"`
	Retries  any    `json:"retries"`

	// Attempt is the number of the one that has ended. With 0, the runtime asks for the first.
	Attempt int             `json:"attempt"`
	TookMs  int64           `json:"tookMs"`
	Result  json.RawMessage `json:"result"`
	Error   *wire.StepError `json:"error"`
	// Final says that the error is not to be retried.
	Final bool `json:"final"`
}

// An answer is what follows from a report.
type answer struct {
	// Stop says that the delivery is over, and that the runtime must start no other step.
	Stop bool `json:"stop,omitempty"`
	// Ended has the steps whose order is above the report's Seen.
	Ended []entry `json:"ended,omitempty"`
	// Attempts are to be made now.
	Attempts []attempt `json:"attempts,omitempty"`
	// PollMs is when to report again, if the code still awaits a waiting step then.
	PollMs int64 `json:"pollMs,omitempty"`
}

type attempt struct {
	Number    int   `json:"number"`
	Attempt   int   `json:"attempt"`
	TimeoutMs int64 `json:"timeoutMs,omitempty"`
}

// An outcome is the reply to a delivery in which the code has returned or thrown.
type outcome struct {
	Output json.RawMessage `json:"output"`
	Error  *wire.StepError `json:"error"`
	// Step is the number of the step whose error that is, if it is one's.
	Step int `json:"step"`
}

func claimOf(run store.Run) string { return run.Key + "." + strconv.FormatInt(run.Claims, 10) }

// parseClaim returns a reference that no run has, for a text that is no claim.
func parseClaim(function, claim string) store.RunRef {
	key, count, _ := strings.Cut(claim, ".")
	number, err := strconv.ParseInt(count, 10, 64)
	if err != nil || key == "" {
		key = "-"
	}
	return store.RunRef{Function: function, Key: key, Claim: number}
}

// encode does not escape for HTML, which would make a value six times its limit.
func encode(value any) []byte {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // each RawMessage has been through a decoder
	return text.Bytes()
}

const (
	defaultRetries, mostRetries = 3, 100
	defaultDelay, longestDelay  = time.Second, time.Hour
	longestTimeout              = time.Hour
)

// options are those of a step, once they have been read.
type options struct {
	retries        int
	timeout, delay time.Duration
	// due is the end of a sleep or of a wait for an event. It is zero for a wait with no timeout.
	due time.Time
}

// options checks a report of a step, and reads its options.
func (r stepReport) options(now time.Time) (o options, err error) {
	switch {
	case r.Number < 1 || r.Attempt < 0:
		return o, errors.New("its number is below 1")
	case r.Number > maxSteps:
		return o, fmt.Errorf("a run may have %d steps; have it start another run to go on", maxSteps)
	case !isName(r.Name):
		return o, fmt.Errorf("it needs a name of 1 to %d characters", maxName)
	case len(r.Result) > maxValue:
		return o, errors.New("its result has over 1 MiB; store that elsewhere, and return a link")
	}
	switch r.Kind {
	case wire.StepDo:
		return r.optionsOfDo()
	case wire.StepSleep:
		o.due, err = r.endOfSleep(now)
	case wire.StepEvent:
		if r.Timeout != "" {
			o.timeout, err = wire.ParseWait(r.Timeout)
			o.due = now.Add(o.timeout)
		}
	default:
		err = fmt.Errorf("%.20q is no kind of step", r.Kind)
	}
	return o, err
}

func (r stepReport) optionsOfDo() (o options, err error) {
	o = options{retries: defaultRetries, delay: defaultDelay}
	if r.Retries != nil {
		number, isNumber := r.Retries.(float64)
		o.retries = int(number)
		if !isNumber || number != float64(o.retries) || number < 0 || number > mostRetries {
			return o, fmt.Errorf("retries is %.40s; give a whole number from 0 to %d", fmt.Sprint(r.Retries), mostRetries)
		}
	}
	if r.Delay != "" {
		if o.delay, err = wire.ParseWait(r.Delay); err != nil {
			return o, err
		}
	}
	if r.Timeout == "" {
		return o, nil
	}
	if o.timeout, err = wire.ParseWait(r.Timeout); err == nil && (o.timeout < time.Millisecond || o.timeout > longestTimeout) {
		err = fmt.Errorf("its timeout is %.40q; give from 1ms to 1h, and have longer work send an event", r.Timeout)
	}
	return o, err
}

func (r stepReport) endOfSleep(now time.Time) (time.Time, error) {
	if r.Until == "" {
		length, err := wire.ParseWait(r.Duration)
		return now.Add(length), err
	}
	until, err := time.Parse(time.RFC3339Nano, r.Until)
	switch {
	case err != nil:
		return until, fmt.Errorf("%.40q is no time; give a date object, or a text such as 2027-01-31T09:00:00Z", r.Until)
	case until.After(now.Add(wire.LongestWait)):
		return until, fmt.Errorf("%.40q is over a year away, which is the longest wait", r.Until)
	case until.Before(now):
		return now, nil
	}
	return until.UTC(), nil
}
