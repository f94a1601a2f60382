// Package confine starts a command with a view of the machine of its own, and
// so that it cannot outlive the program that started it.
//
// Go cannot run code between fork and exec, so the program runs itself again as
// a helper, which prepares the view and then becomes the command. The helper is
// entered from this package's init. Keep the imports few: Go initialises a
// package soon after its imports, so little else of a large program runs first.
package confine

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
)

// HelperFailed is the exit status of a helper that did not get to the command.
const HelperFailed = 125

const helperName = "tenon-confine"

// A shell stays as the command's parent, at next to no cost. In a PID namespace
// it is the first process: it reaps orphans, and its end is the end of all.
// Without one, it leaves a child to end the group when the helper's input closes.
const (
	confinedParent   = `"$@" </dev/null; exit $?`
	unconfinedParent = `exec 4<&0 </dev/null; (read -r _ <&4; kill -s KILL 0) 3>&- >&- 2>&- & "$@" 4<&-; exit $?`
)

// A Spec is what the helper reads, as JSON, from its standard input. That must
// then stay open for as long as the command is to run.
type Spec struct {
	Args, Env []string
	Dir       string
	// View is nil for a command that is not confined.
	View *View
}

// A View is a fresh root, with /proc, a few devices and what is listed here.
type View struct {
	// Stage is an empty directory to build it on.
	Stage string
	// Mounts are made in order. A read-only one is left out if its source is
	// missing, or if an earlier one shows it already.
	Mounts []Mount
	// Hide are directories that no read-only mount may show. Their paths hold no links.
	Hide []string
	// Files are made, by path, with the given text.
	Files map[string]string
}

// A Mount shows the machine's Source at Target.
type Mount struct {
	Source, Target string
	Writable       bool
}

// Command returns the helper. On Linux a confined one is killed when the thread
// that started it ends, so lock that thread until it has been waited for.
func Command(confined bool) (*exec.Cmd, error) {
	// A session of its own also keeps the terminal, and its Ctrl-C, away.
	cmd := &exec.Cmd{Args: []string{helperName}, SysProcAttr: &syscall.SysProcAttr{Setsid: true}}
	return cmd, configure(cmd, confined)
}

func init() {
	if len(os.Args) == 1 && os.Args[0] == helperName {
		fmt.Fprintln(os.Stderr, helperName+":", help())
		os.Exit(HelperFailed)
	}
}

// help returns only if it fails. As part of init it has the main thread to
// itself, which matters since capabilities belong to a thread.
func help() error {
	var spec Spec
	if err := json.NewDecoder(os.Stdin).Decode(&spec); err != nil {
		return err
	}
	parent := unconfinedParent
	if spec.View != nil {
		parent = confinedParent
		if err := spec.View.enter(); err != nil {
			return err
		}
	}
	if err := os.Chdir(spec.Dir); err != nil {
		return err
	}
	args := []string{"sh", "-c", parent, "sh"}
	// Some shells drop the variables that they cannot name.
	var odd []string
	for _, variable := range spec.Env {
		if name, _, _ := strings.Cut(variable, "="); strings.ContainsAny(name, ".-") {
			odd = append(odd, variable)
		}
	}
	if len(odd) > 0 {
		args = append(append(args, "/usr/bin/env", "--"), odd...)
	}
	return syscall.Exec("/bin/sh", append(args, spec.Args...), spec.Env)
}
