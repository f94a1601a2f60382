package process

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tenon-faas/tenon/internal/base/condition"
	"github.com/tenon-faas/tenon/internal/executor/runtimes"
)

// A toolbox finds the machine's interpreters and compilers.
type toolbox struct {
	path, home string
	tools      map[runtimes.Language]*tool
}

// A tool is a language's program. What is on PATH may be a shim, as pyenv's is,
// which would not work when confined; so the program is asked where it is.
type tool struct {
	name string
	// ask makes it print its executable, and then the prefixes it is installed under.
	ask []string

	seen atomic.Pointer[string] // where check has last found it

	turn   chan struct{} // guards the fields below, and lets a waiter give up
	asked  string        // the program on PATH that gave the answer
	answer installation
}

// An installation is a program and what it needs to see.
type installation struct {
	program string
	paths   []string
}

func newToolbox(path, home string) *toolbox {
	newTool := func(name string, ask ...string) *tool {
		return &tool{name: name, ask: ask, turn: make(chan struct{}, 1)}
	}
	return &toolbox{path: path, home: home, tools: map[runtimes.Language]*tool{
		runtimes.Node:   newTool("node", "-p", "process.execPath"),
		runtimes.Python: newTool("python3", "-Ic", `import sys; print(sys.executable, sys.prefix, sys.base_prefix, sep="\n")`),
		runtimes.Go:     newTool("go", "env", "GOROOT"),
	}}
}

// lookPath looks afresh each time, so that a program is noticed once it is installed.
func (t *toolbox) lookPath(name string) (string, error) {
	dirs := filepath.SplitList(t.path)
	if strings.Contains(name, "/") {
		path, err := filepath.Abs(name)
		if err != nil {
			return "", err
		}
		dirs = []string{filepath.Dir(path)}
		name = filepath.Base(path)
	}
	for _, dir := range dirs {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil && filepath.IsAbs(dir) {
			return path, nil
		}
	}
	return "", condition.Errorf(reasonNoInterpreter, "%s is not installed on the server; install it in one of %s",
		name, strings.Join(dirs, ":"))
}

// check says why a language's program is not installed. It is asked for each function, so it first looks where that was.
func (t *toolbox) check(language runtimes.Language) error {
	tool := t.tools[language]
	if seen := tool.seen.Load(); seen != nil {
		if _, err := os.Stat(*seen); err == nil {
			return nil
		}
	}
	found, err := t.lookPath(tool.name)
	if err == nil {
		tool.seen.Store(&found)
	}
	return err
}

func (t *toolbox) find(ctx context.Context, language runtimes.Language) (installation, error) {
	tool := t.tools[language]
	found, err := t.lookPath(tool.name)
	if err != nil {
		return installation{}, err
	}
	select {
	case tool.turn <- struct{}{}:
		defer func() { <-tool.turn }()
	case <-ctx.Done():
		return installation{}, ctx.Err()
	}
	if _, err := os.Stat(tool.answer.program); err == nil && tool.asked == found {
		return tool.answer, nil
	}

	var complaint runtimes.Tail
	cmd := exec.CommandContext(ctx, found, tool.ask...)
	cmd.Env = []string{"PATH=" + t.path, "HOME=" + t.home, "GOTOOLCHAIN=local"}
	cmd.Stderr = &complaint
	cmd.WaitDelay = time.Second
	out, err := cmd.Output()
	lines := strings.Split(strings.TrimSpace(string(out)), "\n")
	switch {
	case ctx.Err() != nil:
		return installation{}, fmt.Errorf("ask %s where it is: %w", found, ctx.Err())
	case err != nil || !filepath.IsAbs(lines[0]):
		return installation{}, condition.Errorf(reasonNoInterpreter, "%s does not work on the server; install %s again: %s",
			found, tool.name, &complaint)
	case language == runtimes.Go:
		tool.answer = installation{program: filepath.Join(lines[0], "bin", "go"), paths: lines[:1]}
	default:
		tool.answer = installedAt(lines[0], lines[1:]...)
	}
	tool.asked = found
	return tool.answer, nil
}

// installedAt does not take a whole prefix, which may be somebody's home.
func installedAt(program string, prefixes ...string) installation {
	in := installation{program: program}
	programs := []string{program}
	if target, err := filepath.EvalSymlinks(program); err == nil && target != program {
		programs = append(programs, target)
	}
	for _, path := range programs {
		if dir := filepath.Dir(path); filepath.Base(dir) == "bin" {
			prefixes = append(prefixes, filepath.Dir(dir))
		}
	}
	for _, prefix := range prefixes {
		for _, name := range []string{"bin", "include", "lib", "lib64", "libexec", "ssl", "pyvenv.cfg", "share/zoneinfo"} {
			in.paths = append(in.paths, filepath.Join(prefix, name))
		}
	}
	in.paths = append(in.paths, programs...)
	return in
}
