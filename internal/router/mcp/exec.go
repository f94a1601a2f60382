package mcp

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/wire"
)

// execToolName is that of the one tool which is no function. Where it is offered, it displaces a function's of that name.
const execToolName = "run_code"

func execTool() *mcp.Tool {
	return &mcp.Tool{
		Name: execToolName,
		Description: "Run a script in a fresh, isolated Linux instance, and get its exit code and output. " +
			"Nothing is kept between calls. Files that it writes to the directory output/ are returned.",
		InputSchema: json.RawMessage(`{"type": "object", "required": ["language", "code"], "additionalProperties": false, "properties": {
			"language": {"type": "string", "enum": ["python", "node", "shell"]},
			"code": {"type": "string"},
			"files": {"type": "object", "additionalProperties": {"type": "string"}, "description": "Text to write first, by relative path"},
			"stdin": {"type": "string"},
			"timeoutSeconds": {"type": "integer", "minimum": 1, "maximum": 3600, "description": "By default 60"}
		}}`),
	}
}

// offersExec reports whether the caller is a key that may run code, of a tenant whose operator has turned the tool on.
func (o Options) offersExec(who caller) bool {
	if who.role != v1.RoleExec && who.role != v1.RoleDeploy {
		return false
	}
	t, _ := o.Served(who.namespaces[0])
	return t != nil && t.Info().ExecTool
}

// addExecTool adds a tool that asks the API with the caller's own key, so it has the same rights, limits and audit trail.
func (o Options) addExecTool(server *mcp.Server, who caller) {
	type arguments struct {
		Language       string            `json:"language"`
		Code           string            `json:"code"`
		Files          map[string]string `json:"files,omitempty"`
		Stdin          string            `json:"stdin,omitempty"`
		TimeoutSeconds int               `json:"timeoutSeconds,omitempty"`
	}
	mcp.AddTool(server, execTool(), func(ctx context.Context, _ *mcp.CallToolRequest, in arguments) (*mcp.CallToolResult, any, error) {
		var result wire.ExecutionResult
		api := wire.Client{URL: o.APIURL(), Token: who.token, HTTP: &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}}
		if err := api.Call(ctx, http.MethodPost, who.namespaces[0], "/exec", in, &result); err != nil {
			return nil, nil, fmt.Errorf("the code was not run to its end: %w", err)
		}
		return &mcp.CallToolResult{IsError: result.ExitCode != 0}, result, nil
	})
}
