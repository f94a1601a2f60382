package cli

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/tenon-faas/tenon/internal/base/reply"
	"github.com/tenon-faas/tenon/internal/cli/conn"
	"github.com/tenon-faas/tenon/internal/wire"
)

// Fission's commands read and write objects through the Kubernetes API. A user who has
// only TENON_API_URL and TENON_KEY may not reach that, so some have a second way, through Tenon's API.

// whenDirect makes cmd do run, in place of its own work, for a user who has no kubeconfig.
func (a *app) whenDirect(cmd *cobra.Command, run func(context.Context, *cobra.Command) error) *cobra.Command {
	usual := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := a.connect(cmd.Context()); err != nil {
			return err
		}
		if a.server.Direct {
			return run(cmd.Context(), cmd)
		}
		return usual(cmd, args)
	}
	return cmd
}

// whenNoObjects makes cmd do run if its own work, which shows more, finds no Kubernetes API.
// That work must read an object before it prints or changes anything.
func whenNoObjects(cmd *cobra.Command, run func(context.Context, *cobra.Command) error) *cobra.Command {
	usual := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		err := usual(cmd, args)
		if errors.Is(err, conn.ErrNoObjects) {
			return run(cmd.Context(), cmd)
		}
		return err
	}
	return cmd
}

// flagText returns the value of a flag that cmd has.
func flagText(cmd *cobra.Command, name string) string { return cmd.Flag(name).Value.String() }

// listByAPI returns all pages of one of the API's lists.
func listByAPI[T any](ctx context.Context, a *app, tenant, path string) ([]T, error) {
	api, err := a.server.API(ctx, tenant)
	if err != nil {
		return nil, err
	}
	return wire.List[T](ctx, api, tenant, path)
}

// listUpTo returns the start of one of the API's lists, or with a limit of 0 all of it. It adds to query.
func listUpTo[T any](ctx context.Context, a *app, path string, query url.Values, limit int) ([]T, error) {
	items := []T{}
	for {
		size := reply.MaxLimit
		if limit > 0 {
			size = min(size, limit-len(items))
		}
		query.Set("limit", strconv.Itoa(size))
		var page wire.Page[T]
		if err := a.server.Call(ctx, http.MethodGet, a.namespace, path+"?"+query.Encode(), &page); err != nil {
			return nil, err
		}
		items = append(items, page.Items...)
		if page.Cursor == "" {
			return items, nil
		}
		if len(items) == limit {
			a.warnf("there are more than %d; raise --limit", limit)
			return items, nil
		}
		query.Set("cursor", page.Cursor)
	}
}

// showByAPI is the work of a list command, for a list of the API's.
func showByAPI[T any](a *app, path, columns string, row func(T) []any) func(context.Context, *cobra.Command) error {
	return func(ctx context.Context, cmd *cobra.Command) error {
		if all := cmd.Flag("all-namespaces"); all != nil && all.Value.String() == "true" {
			return errors.New("--all-namespaces needs a kubeconfig; name one tenant with -n")
		}
		items, err := listByAPI[T](ctx, a, a.namespace, path)
		if err != nil {
			return err
		}
		return a.show(format(flagText(cmd, "output")), items, func() {
			var rows [][]any
			for _, item := range items {
				rows = append(rows, row(item))
			}
			a.table(columns, rows)
		})
	}
}

// deleteByAPI is the work of a delete command, for one item of a list of the API's.
func (k kind[T]) deleteByAPI(path string) func(context.Context, *cobra.Command) error {
	return func(ctx context.Context, cmd *cobra.Command) error {
		name := flagText(cmd, "name")
		if name == "" {
			return errors.New("say what to delete with --name")
		}
		err := k.server.Call(ctx, http.MethodDelete, k.namespace, path+"/"+url.PathEscape(name), nil)
		if wire.StatusOf(err) == http.StatusNotFound && flagText(cmd, "ignorenotfound") == "true" {
			return nil
		} else if err != nil {
			return err
		}
		k.printf("%s '%s' deleted", k.confirms, name)
		return nil
	}
}
