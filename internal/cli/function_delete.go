package cli

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/spf13/cobra"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/wire"
)

// deleteFunctionCommand is the delete that all kinds have, with --with-data.
func (a *app) deleteFunctionCommand() *cobra.Command {
	k := a.functions()
	cmd := a.whenDirect(k.delete(removal[*v1.Function]{}), k.deleteByAPI("/functions"))
	withData := option(cmd, "with-data", false, "delete its volume and its state too, except in a keyspace that another function uses")
	usual := cmd.RunE
	cmd.RunE = a.online(func(ctx context.Context) error {
		function := flagText(cmd, "name")
		deleteFunction := func() error {
			hasRuns := a.hasWaitingRuns(ctx, function)
			err := usual(cmd, nil)
			if err == nil && hasRuns {
				a.warnf("it has runs that wait, and those fail when they wake; see `tenon workflow list --name %s`", function)
			}
			return err
		}
		if *withData {
			return a.deleteWithData(ctx, function, deleteFunction)
		}
		hasVolume := a.hasVolume(ctx, function)
		if err := deleteFunction(); err != nil {
			return err
		}
		if hasVolume {
			a.printf("volume '%s' kept; `tenon volume delete --name %[1]s` deletes its files", function)
		}
		return nil
	})
	return cmd
}

// hasWaitingRuns reports false if it cannot tell, as on a server with no store.
func (a *app) hasWaitingRuns(ctx context.Context, function string) bool {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	var page wire.Page[wire.Run]
	err := a.server.Call(ctx, http.MethodGet, a.namespace, "/runs?state=waiting&limit=1&workflow="+url.QueryEscape(function), &page)
	return err == nil && len(page.Items) > 0
}

func (a *app) deleteWithData(ctx context.Context, function string, deleteFunction func() error) error {
	// Only now do its versions say which keyspaces it has had.
	keyspaces, err := a.keyspacesOf(ctx, function)
	if err != nil {
		return err
	}
	// The function goes first, so that it writes nothing after the purge.
	if err := deleteFunction(); err != nil {
		return err
	}
	for _, k := range keyspaces {
		if others := otherUsers(k, function); others != "" {
			a.printf("keyspace '%s' kept, since it is used by %s; `tenon fn state purge --keyspace %[1]s` deletes its keys", k.Name, others)
			continue
		}
		if err := a.purgeKeyspace(ctx, k.Name); err != nil {
			return fmt.Errorf("%w; finish with `tenon fn state purge --keyspace %s`, "+
				"and see `tenon fn state keyspaces` and `tenon volume list`", err, k.Name)
		}
	}
	if err := a.deleteVolume(ctx, function, true); err != nil {
		return fmt.Errorf("%w; finish with `tenon volume delete --name %s`", err, function)
	}
	return nil
}
