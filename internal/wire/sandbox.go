package wire

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"
)

// ExecName stands in a function's place, in the bill and the log, for a tenant's execs and sandboxes. No function can have it.
const ExecName = "(exec)"

// CodeSandboxEnded says that a sandbox has ended, with its files. The problem's detail says why.
const CodeSandboxEnded = "sandbox_ended"

// An Execution is code or a command to run.
type Execution struct {
	Language       string            `json:"language,omitempty" enum:"python,node,shell" doc:"Of the code. On Kubernetes it also chooses the image"`
	Code           string            `json:"code,omitempty" doc:"A script. Give this or a command"`
	Command        []string          `json:"command,omitempty" maxItems:"1000" doc:"A program and its arguments, as words"`
	Files          map[string]string `json:"files,omitempty" maxProperties:"1000" doc:"Text to write first, by its path from the work directory"`
	BinaryFiles    map[string][]byte `json:"binaryFiles,omitempty" maxProperties:"1000" doc:"The same for other content, in Base64"`
	Stdin          string            `json:"stdin,omitempty"`
	Env            map[string]string `json:"env,omitempty" maxProperties:"1000" doc:"Variables, by name"`
	TimeoutSeconds int               `json:"timeoutSeconds,omitempty" minimum:"0" maximum:"3600" doc:"After which it is ended. 0 means 60"`
}

// Surroundings are what an exec or a sandbox has beside its code.
type Surroundings struct {
	Function string   `json:"function,omitempty" maxLength:"63" doc:"Gives it that function's live code and dependencies. Not for an exec key"`
	Egress   []string `json:"egress,omitempty" maxItems:"100" doc:"Less than its tenant may reach, down to none"`
	TenonURL bool     `json:"tenonUrl,omitempty" doc:"Gives it a TENON_URL. Not for an exec key"`
}

// A OneOffExecution has an instance of its own.
type OneOffExecution struct {
	Execution
	Surroundings
}

// An ExecutionResult is how an Execution has ended.
type ExecutionResult struct {
	ExitCode    int               `json:"exitCode" doc:"137 if Tenon has ended it"`
	Stdout      string            `json:"stdout" doc:"As text. A stream has sent it already, and leaves it empty"`
	Stderr      string            `json:"stderr" doc:"Likewise"`
	TimedOut    bool              `json:"timedOut"`
	Limit       string            `json:"limit,omitempty" enum:"timeout,output,output-files,max-memory,max-processes,max-scratch" doc:"That it has met"`
	Files       map[string]string `json:"files,omitempty" doc:"The text that it has written to $OUTPUT_DIR, by path"`
	BinaryFiles map[string][]byte `json:"binaryFiles,omitempty" doc:"The files there that are not text, in Base64"`
	Notices     []string          `json:"notices,omitempty" doc:"What Tenon has to say, such as why a connection was refused"`
}

// An ExecutionEvent is one line of a streamed answer. The last has Result or Error. One with no field only keeps the connection open.
type ExecutionEvent struct {
	Stdout string           `json:"stdout,omitempty"`
	Stderr string           `json:"stderr,omitempty"`
	Result *ExecutionResult `json:"result,omitempty"`
	Error  *Problem         `json:"error,omitempty" doc:"Why it was cut short"`
}

// A SandboxRequest asks for a sandbox.
type SandboxRequest struct {
	Surroundings

	Language       string            `json:"language,omitempty" enum:"python,node,shell" doc:"On Kubernetes, chooses the image. By default python"`
	Env            map[string]string `json:"env,omitempty" maxProperties:"1000" doc:"Variables for all its commands"`
	TimeoutSeconds int               `json:"timeoutSeconds,omitempty" minimum:"0" maximum:"86400" doc:"After which it ends. 0 means 3600"`
}

// A Sandbox keeps its files and processes between commands.
type Sandbox struct {
	Surroundings

	ID        string    `json:"id"`
	Language  string    `json:"language"`
	Key       string    `json:"key,omitempty" doc:"The name of the key that has made it"`
	State     string    `json:"state" enum:"running,idle,asleep"`
	CreatedAt time.Time `json:"createdAt"`
	ExpiresAt time.Time `json:"expiresAt"`
}

// A SandboxFile is an entry of a directory in a sandbox.
type SandboxFile struct {
	Name string `json:"name"`
	Type string `json:"type" enum:"file,directory,link,other"`
	Size int64  `json:"size"`
}

// Execute sends an execution to the route at path that streams, and copies its output. It ends with ctx.
func (c Client) Execute(ctx context.Context, tenant, path string, execution any, stdout, stderr io.Writer) (ExecutionResult, error) {
	req, err := c.newJSONRequest(ctx, http.MethodPost, tenant, path, execution)
	if err != nil {
		return ExecutionResult{}, err
	}
	body, err := c.Do(req)
	if err != nil {
		return ExecutionResult{}, err
	}
	defer body.Close()
	for events := json.NewDecoder(body); ; {
		var event ExecutionEvent
		if err := events.Decode(&event); err != nil {
			return ExecutionResult{}, fmt.Errorf("the connection was lost, which ends the command: %w", err)
		}
		if _, err := io.WriteString(stdout, event.Stdout); err != nil {
			return ExecutionResult{}, err
		}
		if _, err := io.WriteString(stderr, event.Stderr); err != nil {
			return ExecutionResult{}, err
		}
		if event.Error != nil {
			return ExecutionResult{}, event.Error
		}
		if event.Result != nil {
			return *event.Result, nil
		}
	}
}
