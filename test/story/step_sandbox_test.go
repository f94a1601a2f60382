package story_test

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/tenon-faas/tenon/internal/wire"
)

// A workplace is what a tenant's sandboxes must be like.
type workplace struct {
	// id is that of the sandbox that lives, if one does. It has a file with note in it, and a process in the background.
	id, note string
	// ended has the IDs of the earlier ones.
	ended []string
	// commands counts those that are in the bill, with the execs.
	commands int64
}

func (w *workplace) end() {
	if w.id != "" {
		w.id, w.ended = "", append(w.ended, w.id)
	}
}

func shell(script string) wire.Execution {
	return wire.Execution{Command: []string{"sh", "-c", script}}
}

// execute runs something once or, given an ID, in that sandbox.
func (n *tenant) execute(id string, execution wire.Execution) (result wire.ExecutionResult, err error) {
	path := "/exec"
	if id != "" {
		path = "/sandboxes/" + id + "/exec"
	}
	if err := n.p.API().Call(n.t.Context(), http.MethodPost, n.Name, path, execution, &result); err != nil {
		return result, err
	}
	n.workplace.commands++
	if result.ExitCode != 0 {
		return result, fmt.Errorf("it has ended as %+v", result)
	}
	return result, nil
}

// execOnce runs the same script twice. Neither run may see the other's file, or the sandbox's.
func (n *tenant) execOnce() {
	if !suite.Walled() {
		return
	}
	for range 2 {
		word := n.unique("input")
		execution := shell(`test ! -e note && cp input note && cp input "$OUTPUT_DIR/copy" && cat`)
		execution.Files, execution.Stdin = map[string]string{"input": word}, word
		result, err := n.execute("", execution)
		must(n.t, err)
		if result.Stdout != word || result.Files["copy"] != word {
			n.t.Fatalf("the exec has ended as %+v, want %s in its output and its file", result, word)
		}
	}
}

// openSandbox deletes the tenant's sandbox, if it has one, and makes another.
func (n *tenant) openSandbox() {
	if !suite.Walled() {
		return
	}
	w := &n.workplace
	if w.id != "" {
		must(n.t, n.p.API().Call(n.t.Context(), http.MethodDelete, n.Name, "/sandboxes/"+w.id, nil, nil))
		w.end()
	}
	var made wire.Sandbox
	must(n.t, n.p.API().Call(n.t.Context(), http.MethodPost, n.Name, "/sandboxes", wire.SandboxRequest{}, &made))
	w.id, w.note = made.ID, n.unique("note")
	_, err := n.execute(w.id, shell("printf "+w.note+" >note; sleep 3600 >/dev/null 2>&1 & echo $! >pid"))
	must(n.t, err)
}

// replaceSandbox makes another if the last has ended, so that every later step meets one.
func (n *tenant) replaceSandbox() {
	if n.workplace.id == "" && len(n.workplace.ended) > 0 {
		n.openSandbox()
	}
}

// endSandboxes records that the process which had them has gone.
func (s *story) endSandboxes() {
	s.shop.workplace.end()
	s.neighbour.workplace.end()
}

func (n *tenant) compareSandboxes() error {
	var d differences
	w := &n.workplace
	listed := ""
	for _, page := range readAll[wire.Page[wire.Sandbox]](n, &d, "/sandboxes") {
		for _, sandbox := range page.Items {
			listed += sandbox.ID
		}
	}
	if listed != w.id {
		d.add("the sandboxes are %q, want %q", listed, w.id)
	}
	if !n.enabled {
		return d.of(n)
	}
	if w.id != "" {
		result, err := n.execute(w.id, shell(`grep -q '^State:.[RS]' "/proc/$(cat pid)/status" && cat note`))
		if err != nil || result.Stdout != w.note {
			d.add("the sandbox has lost its process or its file %s: %+v, error %v", w.note, result, err)
		}
	}
	for _, id := range w.ended {
		_, err := n.execute(id, shell("true"))
		if got, ok := errors.AsType[*wire.Problem](err); !ok || got.Status != http.StatusGone || got.Code != wire.CodeSandboxEnded {
			d.add("the sandbox %s has ended, and a command in it gets the error %v", id, err)
		}
	}
	return d.of(n)
}
