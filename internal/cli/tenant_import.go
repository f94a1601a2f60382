package cli

import (
	"archive/zip"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tenon-faas/tenon/internal/cli/spec"
	"github.com/tenon-faas/tenon/internal/tenant/specfile"
	"github.com/tenon-faas/tenon/internal/wire"
)

func (a *app) importCommand() *cobra.Command {
	cmd := command("import", "Bring an export into a tenant, with its data", "tenon tenant import shop -n shop --wait")
	cmd.Use = "import DIR"
	cmd.Long = `DIR is what "tenon tenant export" has written, or the zip that the API gives. The
tenant is made if it is missing, and is paused until everything has arrived. An
import overwrites nothing. If it is interrupted, run it again.`
	cmd.Args = cobra.ExactArgs(1)
	wait := option(cmd, "wait", false, "return once the tenant takes calls")
	partial := option(cmd, "partial", false, "take an export that says that it lacks something")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if a.namespaceFlag == "" {
			return errors.New("name the tenant to import into with -n")
		}
		return a.online(func(ctx context.Context) error {
			report, err := a.sendExport(ctx, args[0], fmt.Sprintf("/import?wait=%t&partial=%t", *wait, *partial))
			if err != nil {
				return err
			}
			a.printImport(report)
			return nil
		})(cmd, args)
	}
	return cmd
}

// sendExport sends a zip as it is, and makes one of a directory on the way.
func (a *app) sendExport(ctx context.Context, path, route string) (report wire.ImportReport, err error) {
	send := func(body io.Reader) error {
		api, err := a.server.API(ctx, "") // A token of the tenant's own would not do, and there may be no such tenant yet.
		if err != nil {
			return err
		}
		req, err := api.NewRequest(ctx, http.MethodPut, a.namespace, route, body)
		if err != nil {
			return err
		}
		return api.DoJSON(req, &report)
	}
	if !isDir(path) {
		file, err := os.Open(path)
		if err != nil {
			return report, err
		}
		defer file.Close()
		err = send(file)
		return report, err
	}

	root, err := os.OpenRoot(path)
	if err != nil {
		return report, err
	}
	defer root.Close()
	files, err := exportedFiles(root.FS())
	if err != nil {
		return report, fmt.Errorf("%s: %w", path, err)
	}
	body, zipped := io.Pipe()
	packed := make(chan error, 1)
	go func() {
		err := zipFiles(zipped, root.FS(), files)
		zipped.CloseWithError(err)
		packed <- err
	}()
	err = send(body)
	_ = body.Close() // A pipe's Close never fails.
	if unread := <-packed; unread != nil && !errors.Is(unread, io.ErrClosedPipe) {
		return report, unread
	}
	return report, err
}

// exportedFiles lists the files of an export's directory. It follows no link, and opens no device.
func exportedFiles(dir fs.FS) (files []string, err error) {
	if _, err := fs.Lstat(dir, "specs/"+specfile.ConfigFile); err != nil {
		return nil, fmt.Errorf("it has no specs/%s; name the directory that `tenon tenant export` has written", specfile.ConfigFile)
	}
	err = fs.WalkDir(dir, ".", func(path string, entry fs.DirEntry, err error) error {
		wanted := specfile.IsExported(path) || specfile.IsExported(path+"/file")
		switch {
		case err != nil || path == ".":
			return err
		case entry.IsDir() && !wanted:
			return fs.SkipDir
		case entry.IsDir() || !wanted:
			return nil
		case !entry.Type().IsRegular():
			return fmt.Errorf("%s is a link or a device, which no export has; export the tenant again", path)
		}
		files = append(files, path)
		return nil
	})
	return files, err
}

func zipFiles(to io.Writer, dir fs.FS, files []string) error {
	archive := zip.NewWriter(to)
	add := func(path string) error {
		file, err := dir.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		entry, err := archive.CreateHeader(&zip.FileHeader{Name: path, Method: zip.Store})
		if err != nil {
			return err
		}
		_, err = io.Copy(entry, file)
		return err
	}
	for _, path := range files {
		if err := add(path); err != nil {
			return err
		}
	}
	return archive.Close()
}

func (a *app) printImport(report wire.ImportReport) {
	if report.Repeated {
		a.printf("this export of %q has been imported already into %q, so nothing was written", report.From, a.namespace)
	} else {
		a.printf("tenant %q imported from %q: %s", a.namespace, report.From, cmp.Or(joinMap(report.Counts, "="), "it is empty"))
	}
	behind := report.LeftBehind
	for _, part := range [][2]string{
		{"keys", strings.Join(behind.Keys, ", ")}, {"limits", joinMap(behind.Limits, "=")},
		{"hosts", strings.Join(behind.Hosts, ", ")}, {"egress", strings.Join(behind.Egress, ", ")},
		{"credentials", strings.Join(behind.Credentials, ", ")},
	} {
		if part[1] != "" {
			a.printf("%s left behind: %s", part[0], part[1])
		}
	}
	for _, note := range report.Notes {
		a.printf("note: %s", note)
	}
}

// noteExportedData says so if the specs in dir are an export's, and its data lies beside them.
func (a *app) noteExportedData(set *spec.Set, dir string) {
	if set.Config.AllKinds && isDir(filepath.Join(dir, "..", "data")) {
		a.printf("note: these specs are an export's, and `spec apply` leaves its data out: state, async calls, topics, logs and volumes; "+
			"`tenon tenant import %s -n %s` brings it all", filepath.Join(dir, ".."), a.namespace)
	}
}
