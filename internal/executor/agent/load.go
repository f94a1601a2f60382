package agent

import (
	"context"
	"time"

	"github.com/tenon-faas/tenon/internal/executor/specialize"
)

// A Load is what comes before the code in a request to load, or to run a command.
type Load struct {
	specialize.Request

	Function string `json:"function"`
	Version  string `json:"version"`
	// Command is for a pod that has a Launcher.
	Command string `json:"command,omitempty"`
	// Patience is how long a program has to listen, from the moment of the request. It is 0 for no limit.
	Patience time.Duration `json:"patience,omitempty"`
	// NoCode is set for a sandbox that has only files.
	NoCode bool `json:"noCode,omitempty"`
	// Volume is set for a function that has one.
	Volume *VolumeLoad `json:"volume,omitempty"`

	received time.Time
}

// State is what an agent holds. It is zero until a load begins.
type State struct {
	Function string `json:"function,omitempty"`
	Version  string `json:"version,omitempty"`
	// Loaded is set once the runtime has accepted the function, or its program listens.
	Loaded bool `json:"loaded,omitempty"`
	// ProgramPort is set if the user's own listener takes the calls. It is the pod's port that leads there.
	ProgramPort int `json:"programPort,omitempty"`
}

// passedOn returns the load with what is left of its Patience.
func (l Load) passedOn() Load {
	if l.Patience > 0 {
		l.Patience = max(l.Patience-time.Since(l.received), 1)
	}
	return l
}

func (l Load) withPatience(ctx context.Context) (context.Context, context.CancelFunc) {
	if l.Patience == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, l.Patience)
}
