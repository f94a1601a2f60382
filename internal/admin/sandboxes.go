package admin

import (
	"context"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/base/reply"
	"github.com/tenon-faas/tenon/internal/executor/sandbox"
	"github.com/tenon-faas/tenon/internal/executor/workbench"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/wire"
)

const (
	sandboxesPath = tenantPath + "/sandboxes"
	sandboxPath   = sandboxesPath + "/{id}"
	// maxExecutionBody leaves room for the largest files, in Base64 or with escapes.
	maxExecutionBody = 2 * workbench.MaxFileBytes
)

func (a api) addSandboxes() {
	execution := func(path, id, summary string) operation {
		return operation{pattern: "POST " + path, id: id, role: v1.RoleExec, summary: summary, maxBody: maxExecutionBody}
	}
	handle(a, execution(tenantPath+"/exec", "exec", "Run code once, in an instance of its own"), whole(a.execOnce))
	handle(a, execution(tenantPath+"/exec/stream", "streamExec", "Run code once, and get its output as it comes"), streamed(a.execOnce))
	handle(a, operation{
		pattern: "POST " + sandboxesPath, id: "createSandbox", role: v1.RoleExec, status: http.StatusCreated,
		summary: "Make a sandbox, which keeps its files and processes between commands",
	}, a.createSandbox)
	handle(a, operation{pattern: "GET " + sandboxesPath, id: "listSandboxes", role: v1.RoleView, summary: "List the sandboxes"},
		a.listSandboxes)
	handle(a, operation{pattern: "GET " + sandboxPath, id: "getSandbox", role: v1.RoleView, summary: "Read a sandbox"}, a.getSandbox)
	handle(a, operation{pattern: "DELETE " + sandboxPath, id: "deleteSandbox", role: v1.RoleExec, summary: "End a sandbox"},
		a.deleteSandbox)
	handle(a, execution(sandboxPath+"/exec", "execInSandbox", "Run code in a sandbox"), whole(a.execInSandbox))
	handle(a, execution(sandboxPath+"/exec/stream", "streamExecInSandbox", "Run code in a sandbox, and get its output as it comes"),
		streamed(a.execInSandbox))
	for _, path := range []string{tenantPath, sandboxPath} {
		describeEvents[wire.ExecutionEvent](a, a.huma.OpenAPI().Paths[path+"/exec/stream"].Post)
	}

	file := func(method, id, summary string) operation {
		return operation{pattern: method + " " + sandboxPath + "/file", id: id, role: v1.RoleExec, summary: summary}
	}
	path := queryParameter("path", huma.TypeString, "From the work directory, or from the sandbox's root")
	path.Required = true
	a.serve(file("GET", "readSandboxFile", "Read a file of a sandbox"),
		contract{parameters: []*huma.Param{path}, gives: []content{{mediaType: bytesType}}}, a.withSandboxFile(readSandboxFile))
	a.serve(file("PUT", "writeSandboxFile", "Make or replace a file of a sandbox"),
		contract{parameters: []*huma.Param{path}, takesBytes: true}, a.withSandboxFile(writeSandboxFile))
	a.serve(file("DELETE", "deleteSandboxFile", "Delete a file or a directory of a sandbox"),
		contract{parameters: []*huma.Param{path}}, a.withSandboxFile(deleteSandboxFile))
	handle(a, operation{pattern: "GET " + sandboxPath + "/files", id: "listSandboxFiles", role: v1.RoleExec, summary: "List a directory of a sandbox"},
		a.listSandboxFiles)
}

// runsCode reports whether a request is one of those that an exec key may make.
func runsCode(r *http.Request) bool {
	_, below, _ := strings.Cut(r.Pattern, tenantPath+"/")
	resource, _, _ := strings.Cut(below, "/")
	return resource == "exec" || resource == "sandboxes"
}

// OfSandbox is the input of a route to one sandbox.
type OfSandbox struct {
	InTenant
	ID string `path:"id" maxLength:"64"`
}

// sandboxCaller refuses a request that could run code with no walls around it.
func (a api) sandboxCaller(ctx context.Context, name string) (sandbox.Caller, error) {
	if err := a.Tenancy.needWalls("run code that has no function"); err != nil {
		return sandbox.Caller{}, err
	}
	if err := a.checkServed(name); err != nil {
		return sandbox.Caller{}, err
	}
	manager := a.Tenancy.Manager()
	t := tenant.Find(manager, name, manager.UID(name))
	if t == nil {
		return sandbox.Caller{}, noSuchTenant(name)
	}
	return sandbox.Caller{Tenant: t, Identity: identityIn(ctx)}, nil
}

type execOnceInput struct {
	InTenant
	Body wire.OneOffExecution
}

func (a api) execOnce(ctx context.Context, in *execOnceInput, out sandbox.Output) (wire.ExecutionResult, error) {
	caller, err := a.sandboxCaller(ctx, in.Tenant)
	if err != nil {
		return wire.ExecutionResult{}, err
	}
	return a.Sandboxes.Exec(ctx, caller, in.Body, out)
}

type execInSandboxInput struct {
	OfSandbox
	Body wire.Execution
}

func (a api) execInSandbox(ctx context.Context, in *execInSandboxInput, out sandbox.Output) (wire.ExecutionResult, error) {
	caller, err := a.sandboxCaller(ctx, in.Tenant)
	if err != nil {
		return wire.ExecutionResult{}, err
	}
	return a.Sandboxes.ExecIn(ctx, caller, in.ID, in.Body, out)
}

func (a api) createSandbox(ctx context.Context, in *struct {
	InTenant
	Body *wire.SandboxRequest
}) (*body[wire.Sandbox], error) {
	caller, err := a.sandboxCaller(ctx, in.Tenant)
	if err != nil {
		return nil, err
	}
	if in.Body == nil {
		in.Body = &wire.SandboxRequest{}
	}
	created, err := a.Sandboxes.Create(ctx, caller, *in.Body)
	return &body[wire.Sandbox]{created}, err
}

// listSandboxes answers for a server with no walls too, and for a tenant that is disabled. Those have none.
func (a api) listSandboxes(ctx context.Context, in *listInTenantInput) (*body[wire.Page[wire.Sandbox]], error) {
	if _, err := a.Tenancy.namespaceOf(in.Tenant); err != nil {
		return nil, err
	}
	var all []wire.Sandbox
	if caller, err := a.sandboxCaller(ctx, in.Tenant); err == nil {
		all = a.Sandboxes.List(caller)
	}
	return pageOf(in.Paged, all, func(s wire.Sandbox) string { return s.ID }), nil
}

func (a api) getSandbox(ctx context.Context, in *OfSandbox) (*body[wire.Sandbox], error) {
	caller, err := a.sandboxCaller(ctx, in.Tenant)
	if err != nil {
		return nil, err
	}
	found, err := a.Sandboxes.Get(caller, in.ID)
	return &body[wire.Sandbox]{found}, err
}

func (a api) deleteSandbox(ctx context.Context, in *OfSandbox) (*struct{}, error) {
	caller, err := a.sandboxCaller(ctx, in.Tenant)
	if err != nil {
		return nil, err
	}
	return nil, a.Sandboxes.Delete(caller, in.ID)
}

func (a api) withFiles(ctx context.Context, in OfSandbox, use func(context.Context, sandbox.Files) error) error {
	caller, err := a.sandboxCaller(ctx, in.Tenant)
	if err != nil {
		return err
	}
	return a.Sandboxes.WithFiles(ctx, caller, in.ID, use)
}

func (a api) listSandboxFiles(ctx context.Context, in *struct {
	OfSandbox
	Paged
	Path string `query:"path" maxLength:"4096" doc:"By default the work directory"`
}) (*body[wire.Page[wire.SandboxFile]], error) {
	var all []wire.SandboxFile
	err := a.withFiles(ctx, in.OfSandbox, func(ctx context.Context, files sandbox.Files) error {
		entries, err := files.List(ctx, in.Path)
		for _, e := range entries {
			if slices.Contains([]string{"file", "directory", "link", "other"}, e.Type) {
				all = append(all, wire.SandboxFile(e))
			}
		}
		return err
	})
	return pageOf(in.Paged, all, func(f wire.SandboxFile) string { return f.Name }), err
}

// A fileHandler answers a request for one of a sandbox's files, unless it fails.
type fileHandler func(ctx context.Context, w http.ResponseWriter, r *http.Request, files sandbox.Files, path string) error

func (a api) withSandboxFile(h fileHandler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		path := r.URL.Query().Get("path")
		if path == "" || len(path) > 4096 {
			reply.Problem(w, wire.BadParameter("path", "give the file's path, as in ?path=data/input.csv"))
			return
		}
		in := OfSandbox{InTenant{r.PathValue("tenant")}, r.PathValue("id")}
		err := a.withFiles(r.Context(), in, func(ctx context.Context, files sandbox.Files) error { return h(ctx, w, r, files, path) })
		if err != nil {
			reply.Problem(w, problemOf(err))
		}
	})
}

func readSandboxFile(ctx context.Context, w http.ResponseWriter, _ *http.Request, files sandbox.Files, path string) error {
	content, err := files.ReadFile(ctx, path)
	if err != nil {
		return err
	}
	defer content.Close()
	w.Header().Set("Content-Type", bytesType)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if _, err := io.Copy(w, content); err != nil {
		panic(http.ErrAbortHandler) // so that the client cannot take a part for the whole
	}
	return nil
}

func writeSandboxFile(ctx context.Context, w http.ResponseWriter, r *http.Request, files sandbox.Files, path string) error {
	return noContent(w, files.WriteFile(ctx, path, io.NopCloser(r.Body)))
}

func deleteSandboxFile(ctx context.Context, w http.ResponseWriter, _ *http.Request, files sandbox.Files, path string) error {
	return noContent(w, files.Remove(ctx, path))
}

func noContent(w http.ResponseWriter, err error) error {
	if err == nil {
		w.WriteHeader(http.StatusNoContent)
	}
	return err
}
