// Package mcp offers functions that have spec.tool over the Model Context Protocol.
// It keeps nothing between requests, so any router can answer any of them.
package mcp

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"net/http"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/tenon-faas/tenon/internal/base/reply"
	"github.com/tenon-faas/tenon/internal/base/version"
	"github.com/tenon-faas/tenon/internal/invoke"
	"github.com/tenon-faas/tenon/internal/lease"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/catalog"
	"github.com/tenon-faas/tenon/internal/tenant/keys"
)

const (
	maxRequest, maxReply = 1 << 20, 1 << 20
	// maxExcerpt is how much of a 4xx is shown.
	maxExcerpt = 512
	bodyTime   = 30 * time.Second
)

// Options configure the endpoint.
type Options struct {
	Keys *keys.Directory
	// SigningKey is that of Fission's tokens. With none, only keys are taken.
	SigningKey string
	// Tenants yields all that may be served, and Served says which are.
	Tenants   func() iter.Seq[*tenant.Tenant]
	Served    func(namespace string) (*tenant.Tenant, *catalog.Catalog)
	Functions *invoke.Client
	// APIURL returns that of the admin API, which runs code.
	APIURL func() string
	// Hold takes one of a tenant's requests from its share. It returns what gives that back, or nil if there is no room.
	Hold func(namespace string) (release func())
}

// Handler serves /mcp, and beside it the probes.
func Handler(opts Options) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /readyz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("/mcp", opts.serve)
	return mux
}

func (o Options) serve(w http.ResponseWriter, r *http.Request) {
	who, ok := o.identify(r)
	if !ok {
		w.Header().Set("WWW-Authenticate", "Bearer")
		reply.Fail(w, http.StatusUnauthorized, "send a tenant's call key as Authorization: Bearer KEY, or a token with sub, exp and iat")
		return
	}
	if who.key != "" { // the operator's own tokens count only against the listener
		release := o.Hold(who.namespaces[0])
		if release == nil {
			w.Header().Set("Retry-After", "1")
			reply.Fail(w, http.StatusTooManyRequests, "the tenant has its share of the requests that this endpoint can have open")
			return
		}
		defer release()
	}
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(bodyTime))
	body, err := io.ReadAll(io.LimitReader(r.Body, maxRequest+1))
	_ = control.SetReadDeadline(time.Time{})
	if err != nil || len(body) > maxRequest {
		reply.Fail(w, http.StatusRequestEntityTooLarge, "a request must arrive whole, and may have %d bytes", maxRequest)
		return
	}
	r.Body = io.NopCloser(bytes.NewReader(body))

	implementation := &mcp.Implementation{Name: "tenon", Version: version.Get().Version}
	server := mcp.NewServer(implementation, &mcp.ServerOptions{Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}}})
	server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
			switch request := request.(type) {
			case *mcp.ListToolsRequest:
				result, err := next(ctx, method, request)
				if list, ok := result.(*mcp.ListToolsResult); ok && err == nil {
					list.Tools = o.list(who)
					list.CacheScope = "private" // each caller has a list of its own
				}
				return result, err
			case *mcp.CallToolRequest:
				o.addTool(server, who, request.Params.Name)
			}
			return next(ctx, method, request)
		}
	})
	// A token is no cookie, so no page can send one by mistake, whatever the Host.
	settings := &mcp.StreamableHTTPOptions{
		Stateless:                    true,
		JSONResponse:                 true,
		DisableLocalhostProtection:   true,
		PropagateRequestCancellation: true,
	}
	mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, settings).ServeHTTP(w, r)
}

func (o Options) list(who caller) []*mcp.Tool {
	tools := o.toolsOf(who)
	if !o.offersExec(who) {
		return describe(tools)
	}
	delete(tools, execToolName)
	return append(describe(tools), execTool())
}

// addTool gives a request's server the one tool that is being called, if the caller has it.
func (o Options) addTool(server *mcp.Server, who caller, name string) {
	if name == execToolName && o.offersExec(who) {
		o.addExecTool(server, who)
		return
	}
	t, ok := o.toolsOf(who)[name]
	if !ok {
		return
	}
	description := &mcp.Tool{Name: name, InputSchema: json.RawMessage(`{"type":"object"}`)}
	server.AddTool(description, func(ctx context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		text, ok := o.call(ctx, who, t, request.Params.Arguments)
		return &mcp.CallToolResult{IsError: !ok, Content: []mcp.Content{&mcp.TextContent{Text: text}}}, nil
	})
}

// call returns a tool's reply, or else why there is none.
func (o Options) call(ctx context.Context, who caller, t tool, arguments []byte) (text string, ok bool) {
	if len(arguments) == 0 || string(arguments) == "null" {
		arguments = []byte("{}")
	}
	var value any
	_ = json.Unmarshal(arguments, &value) // it came as JSON, and nil is no object
	if err := t.schema.Validate(value); err != nil {
		return fmt.Sprintf("the arguments do not fit inputSchema: %.1000v", err), false
	}
	header := http.Header{"Content-Type": {"application/json"}}
	if who.key != "" {
		header.Set("X-Tenon-Key", who.key)
	}
	answer, err := o.Functions.Do(ctx, invoke.Call{
		Key:    lease.Key{Namespace: t.fn.Namespace, Function: t.fn.Name},
		Method: http.MethodPost,
		Target: "/",
		Header: header,
		Body:   arguments,
	})
	if err != nil {
		return "function invocation failed", false
	}
	defer answer.Body.Close()
	body, err := io.ReadAll(io.LimitReader(answer.Body, maxReply+1))
	switch status, ours := answer.StatusCode, answer.Header.Get(invoke.HeaderComponent) != ""; {
	case len(body) > maxReply:
		return fmt.Sprintf("function response exceeded %d bytes", maxReply), false
	case ours && status == http.StatusGatewayTimeout:
		return "function invocation timed out", false
	case ours && status == http.StatusTooManyRequests:
		return "function invocation failed: server busy", false
	case err != nil || ours || status/100 != 2 && status/100 != 4:
		return "function invocation failed; the request id is " + answer.Header.Get(invoke.HeaderRequestID), false
	case status/100 == 4 && len(body) > maxExcerpt:
		return fmt.Sprintf("function returned %d: %s…", status, strings.ToValidUTF8(string(body[:maxExcerpt]), "")), false
	case status/100 == 4:
		return fmt.Sprintf("function returned %d: %s", status, body), false
	}
	return string(body), true
}
