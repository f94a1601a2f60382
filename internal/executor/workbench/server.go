package workbench

import (
	"context"
	"embed"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// starters run a script in an interpreter that may have been started before the script was known.
//
//go:embed start.cjs start.py
var starters embed.FS

// A Server runs commands in one directory.
type Server struct {
	top     string   // has the work directory, and what the Server keeps for itself
	env     []string // that all commands begin with
	scripts atomic.Int64
	running sync.Map                // of a function that ends a command and waits for that, by its ID
	warm    atomic.Pointer[process] // an interpreter that waits for its script, or nil
}

// NewServer prepares top, whose "work" is WorkDir. With a language, it starts that interpreter now, so that the first script need not wait.
func NewServer(top string, env []string, language string) (*Server, error) {
	s := &Server{top: top}
	s.env = append(env, "OUTPUT_DIR="+s.outputDir(), "PYTHONUNBUFFERED=1", "NPM_CONFIG_UPDATE_NOTIFIER=false")
	if err := os.MkdirAll(s.outputDir(), 0o755); err != nil {
		return nil, err
	}
	if err := os.CopyFS(s.own(""), starters); err != nil {
		return nil, err
	}
	reserveThreads()
	if starter := s.starter(language); starter != nil {
		warm, _ := s.start(starter, s.env) // without one, a script starts its own, and says what is wrong
		s.warm.Store(warm)
	}
	return s, nil
}

// Main runs a sandbox's Server until its listener fails.
func Main(listener net.Listener, language string) error {
	runtime.GOMAXPROCS(2)
	s, err := NewServer(filepath.Dir(WorkDir), os.Environ(), language)
	if err != nil {
		return err
	}
	return (&http.Server{Handler: s.Handler(), ReadHeaderTimeout: time.Minute}).Serve(listener)
}

// reserveThreads makes all the threads that the Server can need. A fork bomb leaves room for no more,
// and a Go program that cannot make one ends. It never gives one back.
func reserveThreads() {
	const needed = MaxCommands + 6
	var locked, all sync.WaitGroup
	locked.Add(needed)
	for range needed {
		all.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			locked.Done()
			locked.Wait()
		})
	}
	all.Wait()
}

func (s *Server) workDir() string        { return filepath.Join(s.top, "work") }
func (s *Server) outputDir() string      { return filepath.Join(s.workDir(), "output") }
func (s *Server) own(name string) string { return filepath.Join(s.top, ".tenon", name) }

// Handler answers a Client.
func (s *Server) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("POST /run", s.run)
	mux.HandleFunc("POST /end/{id}", func(_ http.ResponseWriter, r *http.Request) {
		if end, found := s.running.Load(r.PathValue("id")); found {
			end.(func())()
		}
	})
	mux.HandleFunc("GET /file", s.withPath(readFile))
	mux.HandleFunc("PUT /file", s.withPath(func(_ http.ResponseWriter, r *http.Request, path string) error { return writeFile(path, r.Body) }))
	mux.HandleFunc("DELETE /file", s.withPath(removeFile))
	mux.HandleFunc("GET /directory", s.withPath(listDirectory))
	return mux
}

// run kills the command if its caller hangs up. What the command leaves running by itself goes on.
func (s *Server) run(w http.ResponseWriter, r *http.Request) {
	var c Command
	if err := readWhole(r, &c); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	if err := s.writeFiles(c.Files); err != nil {
		fail(w, err)
		return
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	ended := make(chan struct{})
	defer close(ended)
	s.running.Store(c.ID, func() {
		cancel()
		<-ended
	})
	defer s.running.Delete(c.ID)
	var sending sync.Mutex
	send := func(f frame) {
		sending.Lock()
		defer sending.Unlock()
		_ = json.NewEncoder(w).Encode(f) // a caller that has gone ends the request's context
		_ = http.NewResponseController(w).Flush()
	}
	before := s.surveyOutput()
	result := &Result{}
	p, removeScript, err := s.begin(c, result)
	defer removeScript()
	if err != nil {
		const cannotRun = 127
		send(frame{Stderr: fmt.Appendln(nil, "tenon:", err)})
		result.ExitCode = cannotRun
	} else {
		result.ExitCode = p.wait(ctx, c.Stdin, send)
		s.collectOutput(before, result)
	}
	send(frame{Result: result})
}

// readWhole reads a request to its end, after which net/http can tell when the caller hangs up.
func readWhole(r *http.Request, into any) error {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return err
	}
	return json.Unmarshal(body, into)
}
