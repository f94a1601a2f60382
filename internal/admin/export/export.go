// Package export serves a tenant's export as a zip, with the files that `tenon tenant export` writes.
package export

import (
	"archive/zip"
	"bytes"
	"compress/flate"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/base/reply"
	"github.com/tenon-faas/tenon/internal/store"
	"github.com/tenon-faas/tenon/internal/tenant/specfile"
	"github.com/tenon-faas/tenon/internal/wire"
)

const (
	tenantRoutes = "GET /api/tenants/{tenant}"
	// Pattern is that of the export's route.
	Pattern = tenantRoutes + "/export"
)

// Options say where a tenant's objects, code and data are.
type Options struct {
	Client       client.Reader // not a cache
	TenantDomain string
	OpenArchive  func(ctx context.Context, namespace string, a v1.Archive) (io.ReadCloser, error)
	// Routes include those of specfile's data, by their patterns. New reads the map, and does not keep it.
	Routes map[string]http.Handler
}

type handler struct {
	opts Options
	data map[string]http.Handler // by the route below the tenant
}

// New returns the handler of Pattern. Whoever calls it has checked the caller's rights.
func New(opts Options) http.Handler {
	data := map[string]http.Handler{specfile.VolumesRoute: opts.Routes[VolumePattern]}
	for _, route := range []string{
		specfile.CallsRoute, specfile.SecretCallsRoute, specfile.StateRoute, specfile.EventsRoute,
		specfile.PositionsRoute, specfile.LogsRoute, specfile.InventoryRoute, specfile.RunsRoute,
	} {
		data[route] = opts.Routes[tenantRoutes+route]
	}
	opts.Routes = nil
	return handler{opts, data}
}

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	asked := map[string]bool{}
	for _, name := range []string{"secrets", "partial"} {
		on, err := reply.Switch(r, name)
		if err != nil {
			reply.Problem(w, store.Problem(err))
			return
		}
		asked[name] = on
	}

	namespace := r.PathValue("tenant")
	w.Header().Set("Content-Type", "application/zip")
	w.Header().Set("Content-Disposition", `attachment; filename="`+namespace+`.zip"`)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	archive := zip.NewWriter(w)
	// Volumes are large, and often compressed already, so speed counts for more than size.
	compressor, _ := flate.NewWriter(nil, flate.BestSpeed) // It fails only for a level that there is not.
	archive.RegisterCompressor(zip.Deflate, func(to io.Writer) (io.WriteCloser, error) {
		compressor.Reset(to)
		return compressor, nil
	})
	e := h.export(r, archive)
	e.Secrets = asked["secrets"]
	err := e.Run(r.Context())
	if err != nil && asked["partial"] {
		err = writeMissing(archive, err)
	}
	if err == nil {
		err = archive.Close()
	}
	if err != nil {
		panic(http.ErrAbortHandler) // so that part of an export is not taken for the whole
	}
}

func (h handler) export(r *http.Request, archive *zip.Writer) *specfile.Export {
	namespace := r.PathValue("tenant")
	return &specfile.Export{
		Client: h.opts.Client, Namespace: namespace, Host: namespace + "." + h.opts.TenantDomain,
		Open: func(ctx context.Context, a v1.Archive) (io.ReadCloser, error) {
			if _, stored := wire.ArchiveID(a.URL); !stored {
				return nil, nil
			}
			return h.opts.OpenArchive(ctx, namespace, a)
		},
		CopyData: func(_ context.Context, to io.Writer, route string) error {
			answer := &dataReply{header: http.Header{}, to: to}
			request := r.Clone(r.Context())
			if name, isVolume := strings.CutPrefix(route, specfile.VolumesRoute); isVolume {
				route = specfile.VolumesRoute
				request.SetPathValue("name", name)
			}
			h.data[route].ServeHTTP(answer, request)
			return answer.err()
		},
		Create: func(path string) (io.WriteCloser, error) {
			file, err := create(archive, path)
			return entry{file}, err
		},
	}
}

func create(archive *zip.Writer, path string) (io.Writer, error) {
	header := &zip.FileHeader{Name: path, Method: zip.Deflate, Modified: time.Now()}
	header.SetMode(0o600)
	return archive.CreateHeader(header)
}

func writeMissing(archive *zip.Writer, faults error) error {
	file, err := create(archive, specfile.MissingFile)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(file, "This export lacks:\n%v\n", faults)
	return err
}

// An entry is a file of a zip, which ends when the next begins.
type entry struct{ io.Writer }

func (entry) Close() error { return nil }

// A dataReply passes on the body of a success, and keeps that of a failure.
type dataReply struct {
	header  http.Header
	to      io.Writer
	status  int
	problem bytes.Buffer
}

func (d *dataReply) Header() http.Header    { return d.header }
func (d *dataReply) WriteHeader(status int) { d.status = status }

func (d *dataReply) Write(p []byte) (int, error) {
	if d.status >= http.StatusBadRequest {
		return d.problem.Write(p)
	}
	return d.to.Write(p)
}

// err returns nil for a server with no database too, since that has no such data.
func (d *dataReply) err() error {
	if missing := d.header.Get(wire.TrailerMissing); missing != "" {
		return errors.New(missing)
	}
	if d.status < http.StatusBadRequest || d.status == http.StatusNotImplemented {
		return nil
	}
	problem := &wire.Problem{}
	if err := json.Unmarshal(d.problem.Bytes(), problem); err != nil {
		return err
	}
	return problem
}
