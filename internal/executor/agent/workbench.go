package agent

import (
	"context"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"

	"github.com/tenon-faas/tenon/internal/executor/workbench"
)

// A sandbox's pod has a workbench in the launcher's place. The agent beside it lays out the files, and passes the controller's requests on.
const workbenchPath = "/workbench"

// Place lays out a sandbox's files, and its code unless the load has NoCode.
func (c Client) Place(ctx context.Context, load Load, code io.Reader) error {
	return c.send(ctx, "/place", load, code, io.Discard)
}

// Workbench returns the way to a sandbox's workbench.
func (c Client) Workbench() (workbench.Client, error) {
	transport, err := c.transport()
	if err != nil {
		return workbench.Client{}, err
	}
	transport.DisableKeepAlives = true
	return workbench.Client{Transport: transport, URL: "https://" + c.Addr + workbenchPath}, nil
}

func (l *Loader) addWorkbenchRoutes(mux *http.ServeMux) {
	mux.HandleFunc("POST /place", func(w http.ResponseWriter, r *http.Request) {
		stream(w, func(io.Writer) error {
			_, err := l.place(r.Context(), r.Body, true)
			return err
		})
	})
	mux.Handle(workbenchPath+"/", http.StripPrefix(workbenchPath, &httputil.ReverseProxy{
		Transport:     launcherTransport(),
		Rewrite:       func(r *httputil.ProxyRequest) { r.SetURL(&url.URL{Scheme: "http", Host: l.runtime}) },
		FlushInterval: -1,
		ErrorLog:      log.New(io.Discard, "", 0), // the controller sees what has broken off
	}))
}
