package backend

import (
	"context"
	"time"

	"github.com/tenon-faas/tenon/internal/base/egress"
	"github.com/tenon-faas/tenon/internal/executor/workbench"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// A Sandboxer starts instances that run whatever commands they are sent.
type Sandboxer interface {
	// OpenSandbox returns once the sandbox takes commands. ctx bounds the start alone, and a failed start leaves nothing behind.
	OpenSandbox(ctx context.Context, t *tenant.Tenant, spec SandboxSpec) (Sandbox, error)
}

// A SandboxSharer is a Sharer whose spares can be sandboxes.
type SandboxSharer interface {
	// SandboxRuntime names the spares that t's sandboxes can be made from, with the interpreter
	// of a language started already. It is "" if t changes how one starts.
	SandboxRuntime(t *tenant.Tenant, language string) string
}

// A SandboxSpec describes a sandbox.
type SandboxSpec struct {
	// Load has its image, its files and its log. Its Code is nil unless it starts from a function's.
	Load Load
	// Spare, if set, is one of SandboxRuntime's that has been assigned, and is to become the sandbox.
	Spare Instance
	// Egress, if set, narrows what its tenant may reach.
	Egress *egress.Rules
	// Caller is the function that it is at TENON_URL. With none, it has no TENON_URL.
	Caller string
	// Lifetime is how long it can last at most.
	Lifetime time.Duration
}

// A Sandbox is an instance with a workbench in it. It may be a Sleeper too.
type Sandbox interface {
	Workbench() workbench.Client
	// Variables are those that each command needs beside the workbench's own, as NAME=VALUE.
	Variables() []string
	// WatchBounds returns a function that names the bounds which the sandbox has met since its last call, such as max-memory.
	WatchBounds() (met func() []string)
	// OnExit and Stop are as an Instance's.
	OnExit(f func(cause error))
	Stop(ctx context.Context) error
}
