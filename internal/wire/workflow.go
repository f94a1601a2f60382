package wire

import (
	"encoding/json"
	"time"
)

// A RunState is how far a run of a workflow has come.
type RunState string

// The states of a run.
const (
	// RunRunning is a run whose code runs, or is about to.
	RunRunning RunState = "running"
	// RunWaiting is a run that waits for a time or an event, and holds nothing but its rows.
	RunWaiting   RunState = "waiting"
	RunSucceeded RunState = "succeeded"
	RunFailed    RunState = "failed"
	RunCancelled RunState = "cancelled"
)

// Ended reports whether the run's code is not run again, unless the run is retried.
func (s RunState) Ended() bool { return s != RunRunning && s != RunWaiting }

// A RunRequest starts a run.
type RunRequest struct {
	ID    string          `json:"id,omitempty" doc:"Starting an id again gives the same run. By default, a new one"`
	Input json.RawMessage `json:"input,omitempty" doc:"Any JSON, up to 1 MiB"`
}

// A RunEvent is sent to a run.
type RunEvent struct {
	Name string          `json:"name"`
	Data json.RawMessage `json:"data,omitempty" doc:"Any JSON, up to 1 MiB"`
}

// A KeptEvent is one that no wait has taken yet.
type KeptEvent struct {
	RunEvent

	SentAt time.Time `json:"sentAt"`
}

// A Run is one execution of a workflow.
type Run struct {
	ID         string    `json:"id"`
	Workflow   string    `json:"workflow" doc:"The function's name"`
	Version    string    `json:"version,omitempty" doc:"The function's version, on which the run stays"`
	State      RunState  `json:"state" enum:"running,waiting,succeeded,failed,cancelled"`
	StartedAt  time.Time `json:"startedAt"`
	WakesAt    time.Time `json:"wakesAt,omitzero" doc:"When a waiting run goes on, unless an event comes first"`
	EndedAt    time.Time `json:"endedAt,omitzero"`
	FailedStep int       `json:"failedStep,omitempty" doc:"The number of the step whose error has failed the run"`

	Error  string          `json:"error,omitempty" doc:"Why it has failed, or why its code could not be run just now. A list leaves it out"`
	Output json.RawMessage `json:"output,omitempty" doc:"What the workflow has returned. A list leaves it out"`
	Input  json.RawMessage `json:"input,omitempty" doc:"Only where one run is read"`
	Steps  []Step          `json:"steps,omitempty" doc:"Only where one run is read"`
	Events []KeptEvent     `json:"events,omitempty" doc:"Those that no wait has taken yet. Only where one run is read"`
}

// A StepKind says which method has made a step.
type StepKind string

// The kinds of step.
const (
	StepDo    StepKind = "do"
	StepSleep StepKind = "sleep"
	StepEvent StepKind = "event"
)

// A StepState is how far a step has come.
type StepState string

// The states of a step. One that waits does so for a time, an event or its next attempt.
const (
	StepWaiting   StepState = "waiting"
	StepSucceeded StepState = "succeeded"
	StepFailed    StepState = "failed"
)

// A Step is an entry of a run's journal.
type Step struct {
	Number    int             `json:"number" doc:"From 1, in the order in which the code has called the steps"`
	Kind      StepKind        `json:"kind" enum:"do,sleep,event"`
	Name      string          `json:"name"`
	State     StepState       `json:"state" enum:"waiting,succeeded,failed"`
	Attempts  int             `json:"attempts,omitempty" doc:"Those that have ended"`
	Result    json.RawMessage `json:"result,omitempty"`
	Error     *StepError      `json:"error,omitempty" doc:"That of its last attempt"`
	StartedAt time.Time       `json:"startedAt"`
	DueAt     time.Time       `json:"dueAt,omitzero" doc:"The end of its sleep or its timeout, or its next attempt"`
	EndedAt   time.Time       `json:"endedAt,omitzero"`
	Order     int             `json:"order,omitempty" doc:"From 1, in the order in which the steps have ended"`
	After     int             `json:"after,omitempty" doc:"The order of the last step that had ended when the code called this one"`
}

// A StepError is what a step has thrown.
type StepError struct {
	Name    string `json:"name" example:"TimeoutError"`
	Message string `json:"message"`
}

// An ExportedRun is a run as an export has it.
type ExportedRun struct {
	Run

	Key        string `json:"key" doc:"What the idempotency keys of its steps begin with"`
	VersionUID string `json:"versionUid,omitempty"`
}

// RunFailure is the data of run.failed. It has no cause, in which code may have put a secret.
type RunFailure struct {
	ID       string `json:"id" doc:"Read or retry the run by this"`
	Workflow string `json:"workflow"`
	Version  string `json:"version,omitempty"`
}
