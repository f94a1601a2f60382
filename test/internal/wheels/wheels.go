// Package wheels is a package index on the loopback, for builds that install Django or FastAPI.
package wheels

import (
	"archive/zip"
	"encoding/csv"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// ServeWithNPM is Serve for builds that also use this machine's registry for npm.
func ServeWithNPM(t *testing.T) []string {
	t.Helper()
	registry, err := exec.CommandContext(t.Context(), "npm", "config", "get", "registry").Output()
	if err != nil {
		t.Fatal(err)
	}
	flags := append(Serve(t), "--build-env=npm_config_registry="+strings.TrimSpace(string(registry)))
	if certificates := os.Getenv("NODE_EXTRA_CA_CERTS"); certificates != "" {
		flags = append(flags, "--build-env=NODE_EXTRA_CA_CERTS="+certificates)
	}
	return flags
}

// Serve offers pip the packages that hack/test-tools has installed for the starters.
// It returns the flags with which a server's builds use those.
func Serve(t *testing.T) []string {
	t.Helper()
	found, err := filepath.Glob(filepath.Join(os.Getenv("TENON_TEST_LIBRARIES"), "starters/lib/python3.*/site-packages"))
	if err != nil || len(found) == 0 {
		t.Skip("needs the packages of Django and FastAPI, which `make ci-tools` installs")
	}
	installed := os.DirFS(found[0])
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{name}/{$}", func(w http.ResponseWriter, r *http.Request) {
		infos, _ := fs.Glob(installed, strings.ReplaceAll(r.PathValue("name"), "-", "_")+"-*.dist-info") // a bad name matches nothing
		w.Header().Set("Content-Type", "text/html")
		for _, info := range infos {
			wheel, _ := fs.ReadFile(installed, info+"/WHEEL") // without it there is no tag, and so no link
			for _, tag := range regexp.MustCompile(`(?m)^Tag: (\S+)`).FindAllSubmatch(wheel, -1) {
				fmt.Fprintf(w, `<a href="/%s/%s-%s.whl">wheel</a>`, info, strings.TrimSuffix(info, ".dist-info"), tag[1])
			}
		}
	})
	mux.HandleFunc("GET /{info}/{wheel}", func(w http.ResponseWriter, r *http.Request) {
		if err := packWheel(w, installed, r.PathValue("info")); err != nil {
			t.Errorf("pack %s: %v", r.URL.Path, err)
		}
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	port := server.Listener.Addr().(*net.TCPAddr).Port
	return []string{
		fmt.Sprint("--egress=public,host:", port),
		fmt.Sprint("--build-env=PIP_INDEX_URL=http://host.tenon.internal:", port), "--build-env=PIP_TRUSTED_HOST=host.tenon.internal",
	}
}

// packWheel writes the files that an installed package has recorded, less those that an installer makes.
func packWheel(w io.Writer, installed fs.FS, info string) error {
	record, err := fs.ReadFile(installed, info+"/RECORD")
	if err != nil {
		return err
	}
	rows, err := csv.NewReader(strings.NewReader(string(record))).ReadAll()
	if err != nil {
		return err
	}
	wheel := zip.NewWriter(w)
	for _, row := range rows {
		name := row[0]
		if !fs.ValidPath(name) || path.Ext(name) == ".pyc" || path.Base(name) == "direct_url.json" {
			continue
		}
		content, err := fs.ReadFile(installed, name)
		if err != nil {
			return err
		}
		entry, err := wheel.CreateHeader(&zip.FileHeader{Name: name})
		if err != nil {
			return err
		}
		if _, err := entry.Write(content); err != nil {
			return err
		}
	}
	return wheel.Close()
}
