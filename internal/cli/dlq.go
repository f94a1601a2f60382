package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"github.com/spf13/cobra"

	"github.com/tenon-faas/tenon/internal/wire"
)

func (a *app) deadLetterCommand() *cobra.Command {
	const sample = " --id asyncinv/019b6a41c3f08d21e5a7c94b0f6d3e82"
	list := command("list", "List a tenant's dead letters, the oldest first", "tenon fn dlq list -n shop")
	limit := option(list, "limit", 100, "most to list; 0 for all")
	output := outputFlag(list)
	list.RunE = a.online(func(ctx context.Context) error { return a.listDeadLetters(ctx, *limit, *output) })

	show := command("show", "Print a dead letter, with its request and its last reply", "tenon fn dlq show"+sample)
	id := option(show, "id", "", "the call's invocationId")
	require(show, "id")
	show.RunE = a.online(func(ctx context.Context) error {
		var letter wire.DeadLetter
		if err := a.server.Call(ctx, http.MethodGet, a.namespace, "/dlq/"+url.PathEscape(*id), &letter); err != nil {
			return err
		}
		return a.show("json", letter, nil)
	})

	redrive := command("redrive", "Queue dead letters again, with all their attempts",
		"tenon fn dlq redrive"+sample+"\ntenon fn dlq redrive --all")
	a.changeDeadLetters(redrive, "redrove", false)
	purge := command("purge", "Delete a tenant's dead letters, or with --id only some", "tenon fn dlq purge -n shop")
	a.changeDeadLetters(purge, "purged", true)
	return group("dlq", "Look after async calls that have failed for good", list, show, redrive, purge)
}

func (a *app) listDeadLetters(ctx context.Context, limit int, output format) error {
	letters, err := listUpTo[wire.DeadLetter](ctx, a, "/dlq", url.Values{}, limit)
	if err != nil {
		return err
	}
	return a.show(output, letters, func() {
		var rows [][]any
		for _, l := range letters {
			rows = append(rows, []any{l.ID, l.Namespace, l.Function, l.Reason, l.Attempts, localTime(l.DiedAt)})
		}
		a.table("ID NAMESPACE FUNCTION REASON ATTEMPTS DIED", rows)
	})
}

func (a *app) changeDeadLetters(cmd *cobra.Command, done string, allByDefault bool) {
	ids := option[[]string](cmd, "id", nil, "a call's invocationId; repeatable")
	all := option(cmd, "all", false, "all of the tenant's")
	cmd.MarkFlagsMutuallyExclusive("id", "all")
	cmd.RunE = a.online(func(ctx context.Context) error {
		query := url.Values{"id": *ids}
		if len(*ids) == 0 && !*all && (!allByDefault || changed(cmd, "all")) {
			return errors.New("say which with --id or --all")
		} else if len(*ids) == 0 {
			query.Set("all", "true")
		}
		var changed wire.Count
		if err := a.server.Call(ctx, http.MethodPost, a.namespace, "/dlq/"+cmd.Name()+"?"+query.Encode(), &changed); err != nil {
			return err
		}
		a.printf("%s %d dead-lettered invocation(s)", done, changed.Count)
		if changed.Count < len(*ids) {
			return fmt.Errorf("%d of those named are no dead letters of %s; see `tenon fn dlq list`", len(*ids)-changed.Count, a.namespace)
		}
		return nil
	})
}
