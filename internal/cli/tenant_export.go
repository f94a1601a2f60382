package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/tenant/specfile"
	"github.com/tenon-faas/tenon/internal/wire"
)

func (a *app) exportCommand() *cobra.Command {
	cmd := command("export", "Write a tenant's objects and code as specs, and its async calls, state, topics, logs and volumes",
		"tenon tenant export -n shop -o shop\ntenon tenant export -n shop -o shop --with-secrets --final")
	dir := option(cmd, "output|o", "", "directory to write; it must be empty, or not exist")
	secrets := option(cmd, "with-secrets", false, "write its Secrets too, unencrypted")
	final := option(cmd, "final", false, "first pause the tenant, so that the export has its last write; it stays paused")
	require(cmd, "output")
	cmd.RunE = a.online(func(ctx context.Context) error {
		if found, _ := os.ReadDir(*dir); len(found) > 0 {
			return fmt.Errorf("%s is not empty; choose another directory", *dir)
		}
		endpoints, err := a.server.Endpoints(ctx)
		if err != nil {
			return err
		} else if _, err := a.findNamespace(ctx); err != nil && !apierrors.IsForbidden(err) { // a key may not read it
			return err
		}
		if *final {
			if err := a.pauseForExport(ctx); err != nil {
				return err
			}
		}
		counts, uncounted := a.server.Tenant(ctx, a.namespace)
		e := specfile.Export{
			Client: a.server, Namespace: a.namespace, Host: a.namespace + "." + endpoints.TenantDomain, Secrets: *secrets,
			Create: specfile.InDirectory(*dir), CopyData: a.dataCopier(counts.Stores),
			Open: func(ctx context.Context, code v1.Archive) (io.ReadCloser, error) {
				if id, stored := wire.ArchiveID(code.URL); stored {
					return a.server.Open(ctx, http.MethodGet, a.namespace,
						"/archives/"+url.PathEscape(id)+"?sha256="+url.QueryEscape(code.Checksum.Sum))
				}
				return nil, nil
			},
		}
		if err := errors.Join(e.Run(ctx), uncounted); err != nil {
			return fmt.Errorf("the export in %s lacks:\n%w", *dir, err)
		}
		if *final && !e.Manifest.Final {
			return fmt.Errorf("tenant %q was resumed meanwhile, so the export in %s is not final; export it again", a.namespace, *dir)
		}
		if n := len(e.Manifest.Inventory.Volumes); n > 0 {
			e.Counts["volumes"] = n
		}
		if e.Manifest.Inventory.VolumesHidden {
			a.warnf("the volumes of a disabled tenant cannot be read on a cluster, so any that have outlived their functions are left out")
		}
		a.printf("tenant %q exported to %s: %s", a.namespace, *dir, cmp.Or(joinMap(e.Counts, "="), "it has no objects"))
		if !*secrets {
			fmt.Fprintln(a.errOut, "Secrets are left out; --with-secrets adds them.")
		}
		return nil
	})
	return cmd
}

// pauseForExport returns once nothing can change the tenant's data.
func (a *app) pauseForExport(ctx context.Context) error {
	if err := a.setPaused(ctx, true); err != nil {
		return err
	}
	a.printf("tenant %q is paused, and stays so; `tenon tenant resume -n %[1]s` undoes that", a.namespace)
	return a.awaitPause(ctx, true, pauseTime)
}

// dataCopier returns an export's CopyData. It asks for no kind of data that the tenant has none of, since the server may have no database.
func (a *app) dataCopier(stores map[string]int) func(context.Context, io.Writer, string) error {
	calls := stores["backlog"] + stores["results"] + stores["deadLetters"]
	rows := map[string]int{
		specfile.CallsRoute: calls, specfile.SecretCallsRoute: calls,
		specfile.StateRoute: stores["stateKeys"], specfile.EventsRoute: stores["events"],
		specfile.RunsRoute: stores["runs"] + stores["endedRuns"],
	}
	return func(ctx context.Context, to io.Writer, route string) error {
		if n, counted := rows[route]; counted && n+stores["uncounted"] == 0 {
			return nil
		}
		err := a.copyData(ctx, to, route)
		if route == specfile.PositionsRoute && wire.StatusOf(err) == http.StatusNotImplemented {
			return nil
		}
		return err
	}
}

func (a *app) copyData(ctx context.Context, to io.Writer, route string) error {
	req, err := a.server.NewRequest(ctx, http.MethodGet, a.namespace, route, nil)
	if err != nil {
		return err
	}
	resp, err := a.server.HTTP.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return wire.ReadProblem(resp)
	}
	if _, err := io.Copy(to, resp.Body); err != nil {
		return err
	}
	if missing := resp.Trailer.Get(wire.TrailerMissing); missing != "" {
		return errors.New(missing)
	}
	return nil
}
