package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenon-faas/tenon/internal/wire"
)

func (a *app) sandboxCommand() *cobra.Command {
	list := a.listOf(command("list", "List the sandboxes", "tenon sandbox list"),
		showByAPI(a, "/sandboxes", "ID STATE LANGUAGE FUNCTION KEY EXPIRES", func(s wire.Sandbox) []any {
			return []any{s.ID, s.State, s.Language, s.Function, s.Key, s.ExpiresAt.Format(time.RFC3339)}
		}))
	return group("sandbox|sandboxes", "Keep files and processes between commands; `tenon exec --sandbox` runs those",
		a.createSandboxCommand(), list, a.putInSandboxCommand(), a.getFromSandboxCommand(), a.deleteSandboxCommand())
}

// surroundingsFlags adds the flags that an exec and a sandbox share.
func surroundingsFlags(cmd *cobra.Command) func() wire.Surroundings {
	function := option(cmd, "function", "", "start from this function's code and dependencies, without its variables and secrets")
	egress := option(cmd, "egress", "", "less than the tenant may reach, such as none or api.example.com:443")
	tenonURL := option(cmd, "tenon-url", false, "give it a TENON_URL, to call the tenant's functions")
	return func() wire.Surroundings {
		around := wire.Surroundings{Function: *function, TenonURL: *tenonURL}
		if changed(cmd, "egress") {
			around.Egress = []string{*egress}
		}
		return around
	}
}

func wholeSeconds(d time.Duration) int { return int(math.Ceil(d.Seconds())) }

func (a *app) createSandboxCommand() *cobra.Command {
	cmd := command("create", "Make a sandbox, and print its id", "tenon sandbox create --timeout 30m --egress none")
	surroundings := surroundingsFlags(cmd)
	language := option(cmd, "language", "python", "on Kubernetes, the image: python, node or shell")
	variables := option[[]string](cmd, "env|e", nil, "a variable for all its commands, as NAME=VALUE; repeatable")
	timeout := option(cmd, "timeout|t", time.Hour, "after which it ends, up to 24h")
	cmd.RunE = a.online(func(ctx context.Context) error {
		env, err := assignments(*variables)
		if err != nil {
			return err
		}
		request := wire.SandboxRequest{Surroundings: surroundings(), Language: *language, Env: env, TimeoutSeconds: wholeSeconds(*timeout)}
		var made wire.Sandbox
		if err := a.server.Send(ctx, http.MethodPost, a.namespace, "/sandboxes", request, &made); err != nil {
			return err
		}
		a.printf("%s", made.ID)
		return nil
	})
	return cmd
}

func sandboxPath(id string) string { return "/sandboxes/" + url.PathEscape(cmp.Or(id, "-")) }

func sandboxFlag(cmd *cobra.Command) *string {
	id := option(cmd, "id", "", "the sandbox, as create has printed it")
	require(cmd, "id")
	return id
}

func (a *app) deleteSandboxCommand() *cobra.Command {
	cmd := command("delete", "End a sandbox, with its files", "tenon sandbox delete --id ID")
	id := sandboxFlag(cmd)
	cmd.RunE = a.online(func(ctx context.Context) error {
		if err := a.server.Send(ctx, http.MethodDelete, a.namespace, sandboxPath(*id), nil, nil); err != nil {
			return err
		}
		a.printf("sandbox '%s' deleted", *id)
		return nil
	})
	return cmd
}

func (a *app) putInSandboxCommand() *cobra.Command {
	cmd := command("put", "Copy a file into a sandbox", "tenon sandbox put --id ID --from sales.csv")
	id := sandboxFlag(cmd)
	from := option(cmd, "from", "", "the file on this machine")
	to := option(cmd, "to", "", "its path in the sandbox (default: its name, in the work directory)")
	require(cmd, "from")
	cmd.RunE = a.online(func(ctx context.Context) error {
		f, err := os.Open(*from)
		if err != nil {
			return err
		}
		defer f.Close()
		if isDir(*from) {
			return fmt.Errorf("%s is a directory; put in a tar of it, and unpack that with `tenon exec --sandbox`", *from)
		}
		target := sandboxPath(*id) + "/file?path=" + url.QueryEscape(cmp.Or(*to, filepath.Base(*from)))
		req, err := a.server.NewRequest(ctx, http.MethodPut, a.namespace, target, f)
		if err != nil {
			return err
		}
		return a.server.DoJSON(req, nil)
	})
	return cmd
}

func (a *app) getFromSandboxCommand() *cobra.Command {
	cmd := command("get", "Copy a file out of a sandbox", "tenon sandbox get --id ID --from report.pdf")
	id := sandboxFlag(cmd)
	from := option(cmd, "from", "", "its path in the sandbox")
	to := option(cmd, "to", "", "the file on this machine, or - for standard output (default: its name)")
	require(cmd, "from")
	cmd.RunE = a.online(func(ctx context.Context) error {
		api, err := a.server.API(ctx, a.namespace)
		if err != nil {
			return err
		}
		content, err := api.Open(ctx, http.MethodGet, a.namespace, sandboxPath(*id)+"/file?path="+url.QueryEscape(*from))
		if err != nil {
			return err
		}
		defer content.Close()
		if *to == "-" {
			_, err := io.Copy(a.out, content)
			return err
		}
		return saveWhole(cmp.Or(*to, path.Base(*from)), content)
	})
	return cmd
}

// saveWhole replaces a file only once all of its content has come.
func saveWhole(name string, content io.Reader) error {
	f, err := os.CreateTemp(filepath.Dir(name), ".tenon-")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name()) // unless it has been renamed
	_, err = io.Copy(f, content)
	if err := errors.Join(err, f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), name)
}
