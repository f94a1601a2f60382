// Package native holds the Go and shell runtimes, which need no interpreter.
//
// Any program that imports it becomes one of them when it is run with the
// arguments Flag and "go" or "shell". That is how a standalone server needs no
// second executable.
package native

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/tenon-faas/tenon/internal/executor/runtimes/builders/go/serve"
	"github.com/tenon-faas/tenon/internal/executor/workbench"
)

// Flag is the first argument of a program that is to be a runtime.
const Flag = "--be-runtime"

// Workbench begins the name of a runtime that is a workbench. The rest names the interpreter that it starts beforehand.
const Workbench = "workbench:"

// Entering here spares each instance the rest of the program's initialisation.
func init() {
	if len(os.Args) == 3 && os.Args[1] == Flag {
		Main(os.Args[2])
	}
}

// Main runs the language's runtime, and exits.
func Main(language string) {
	if err := run(language); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func run(language string) error {
	warm, isWorkbench := strings.CutPrefix(language, Workbench)
	if language != "go" && language != "shell" && !isWorkbench {
		return fmt.Errorf("there is no runtime %q; name go or shell", language)
	}
	listener, err := serve.Listen()
	if err != nil {
		return err
	}
	if isWorkbench {
		return workbench.Main(listener, warm)
	}
	if language == "go" {
		return serve.Serve(listener, &runtime{load: goLoader(listener)})
	}
	if fd, err := keepOpen(listener); err == nil { // a pod's agent serves TENON_URL for as long as the port is open
		syscall.CloseOnExec(fd)
	}
	var left background
	defer left.wait()
	return serve.Serve(listener, &runtime{isIdle: left.isOver, load: func(_ http.ResponseWriter, code, entry string) (http.Handler, error) {
		return loadScript(code, entry, &left)
	}})
}

// A loader makes a handler of the file or directory code. w is the reply to the
// specialise call.
type loader func(w http.ResponseWriter, code, entry string) (http.Handler, error)

type runtime struct {
	load        loader
	isIdle      func() bool // nil if load does not return
	specialized atomic.Bool
	function    atomic.Pointer[http.Handler]
}

func (rt *runtime) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch function := rt.function.Load(); {
	case function != nil:
		(*function).ServeHTTP(w, r)
	case !serve.IsSpecialize(r):
		w.Header().Set("Tenon-Takes", "variables")
		if r.URL.Path != "/healthz" {
			http.Error(w, "This runtime has no function yet.", http.StatusInternalServerError)
		}
	case rt.specialized.Swap(true):
		serve.Loaded(nil, func() bool { return false }).ServeHTTP(w, r)
	default:
		if err := rt.specialize(w, r); err != nil {
			fmt.Fprintln(os.Stderr, err)
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	}
}

func (rt *runtime) specialize(w http.ResponseWriter, r *http.Request) error {
	request := struct {
		Code      string            `json:"filepath"`
		Entry     string            `json:"functionName"`
		Variables map[string]string `json:"variables"`
	}{Code: cmp.Or(os.Getenv("USERFUNCVOL"), "/userfunc") + "/user"}
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	for name, value := range request.Variables {
		if err := os.Setenv(name, value); err != nil {
			return fmt.Errorf("set %s: %w", name, err)
		}
	}
	function, err := rt.load(w, request.Code, request.Entry)
	if err != nil {
		return err
	}
	function = serve.Loaded(function, rt.isIdle)
	rt.function.Store(&function)
	return nil
}

// files lists the files at the top of code, or code itself if it is one.
func files(code string) []string {
	entries, err := os.ReadDir(code)
	if err != nil {
		return []string{code}
	}
	var paths []string
	for _, e := range entries {
		if !e.IsDir() {
			paths = append(paths, filepath.Join(code, e.Name()))
		}
	}
	return paths
}
