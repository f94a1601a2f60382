package sandbox

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/transform"

	"github.com/tenon-faas/tenon/internal/base/backoff"
	"github.com/tenon-faas/tenon/internal/base/condition"
	"github.com/tenon-faas/tenon/internal/base/logtag"
	"github.com/tenon-faas/tenon/internal/executor/backend"
	"github.com/tenon-faas/tenon/internal/executor/workbench"
	"github.com/tenon-faas/tenon/internal/usage"
	"github.com/tenon-faas/tenon/internal/wire"
)

const (
	boundsInterval = 100 * time.Millisecond
	mostNotices    = 20
)

// Output is where a command's output goes, as it comes.
type Output struct {
	// Begin is called just before the command starts. If it fails, the command does not.
	Begin          func() error
	Stdout, Stderr io.Writer
}

// A limitError is the cause with which a command is ended at a limit.
type limitError string

func (e limitError) Error() string { return "it has met the limit " + string(e) }

const (
	timeLimit    limitError = "timeout"
	processLimit limitError = "max-processes"
	memoryLimit  limitError = "max-memory"
)

// run runs one command, and bills it as a call.
func (b *box) run(ctx context.Context, command workbench.Command, timeout time.Duration, out Output) (result wire.ExecutionResult, _ error) {
	command.Code, command.CodeFile = b.Code, b.CodeFile
	command.Env = slices.Concat(b.Variables(), b.variables, command.Env)
	err := b.use(ctx, func(ctx context.Context) error {
		if err := out.Begin(); err != nil {
			return err
		}
		began, heard := time.Now(), b.notices.count()
		stdout, stderr := newTextCheck(), newTextCheck()
		out.Stdout, out.Stderr = io.MultiWriter(stdout, out.Stdout), io.MultiWriter(stderr, out.Stderr)
		ended, err := b.runWithin(ctx, command, timeout, out)
		if stdout.failed || stderr.failed {
			ended.Notices = append(ended.Notices, "it has printed bytes that are not UTF-8, which have been replaced; write those to $OUTPUT_DIR")
		}
		status := http.StatusOK
		if err != nil {
			status = http.StatusInternalServerError
		}
		b.meter.Add(b.tenant, wire.ExecName, began, usage.Call(status, time.Since(began), 0, 0))
		result = resultOnWire(ended)
		result.Notices = append(b.notices.since(heard), result.Notices...)
		return b.explain(err)
	})
	return result, err
}

// runWithin ends a command at its time limit, or once it has met that of processes. A result names the limit that has made it fail.
func (b *box) runWithin(ctx context.Context, command workbench.Command, timeout time.Duration, out Output) (workbench.Result, error) {
	running, end := context.WithCancelCause(ctx)
	timer := time.AfterFunc(timeout, func() { end(timeLimit) })
	defer timer.Stop()
	metNow := b.WatchBounds()
	var met []string
	var watching sync.WaitGroup
	watching.Go(func() {
		for backoff.Sleep(running, boundsInterval) {
			met = slices.Compact(append(met, metNow()...))
			if slices.Contains(met, string(processLimit)) {
				end(processLimit)
			}
		}
	})
	result, err := b.Workbench().Run(running, command, out.Stdout, out.Stderr)
	cause := context.Cause(running)
	end(nil)
	watching.Wait()

	if limit, ok := errors.AsType[limitError](cause); ok && err != nil {
		return workbench.Result{ExitCode: workbench.Killed, Limit: string(limit)}, nil
	}
	if errors.Is(err, workbench.ErrBroken) {
		b.awaitEnd(ctx)
		return b.resultOfEnd(err)
	}
	if err == nil && result.ExitCode != 0 {
		if met = append(met, metNow()...); len(met) > 0 {
			result.Limit = met[0]
		}
	}
	return result, err
}

// resultOfEnd is for a command whose instance has ended under it. If the command has caused that, it is its result.
func (b *box) resultOfEnd(err error) (workbench.Result, error) {
	cause := context.Cause(b.Context())
	if !condition.IsProblem(cause) {
		return workbench.Result{}, err
	}
	result := workbench.Result{ExitCode: workbench.Killed, Notices: []string{fmt.Sprint("the instance has ended: ", cause)}}
	if condition.Reason(cause) == backend.OutOfMemory {
		result.Limit = string(memoryLimit)
	}
	return result, nil
}

func resultOnWire(r workbench.Result) wire.ExecutionResult {
	result := wire.ExecutionResult{
		ExitCode: r.ExitCode, Limit: r.Limit, TimedOut: r.Limit == string(timeLimit), Notices: r.Notices,
		Files: map[string]string{}, BinaryFiles: map[string][]byte{},
	}
	for name, content := range r.Files {
		if utf8.Valid(content) && !bytes.ContainsRune(content, 0) {
			result.Files[name] = string(content)
		} else {
			result.BinaryFiles[name] = content
		}
	}
	return result
}

// A textCheck notes whether all that is written to it is UTF-8.
type textCheck struct {
	validator io.Writer
	failed    bool
}

func newTextCheck() *textCheck {
	return &textCheck{validator: transform.NewWriter(io.Discard, encoding.UTF8Validator)}
}

func (c *textCheck) Write(p []byte) (int, error) {
	if !c.failed {
		_, err := c.validator.Write(p)
		c.failed = err != nil
	}
	return len(p), nil
}

// notices keeps the last of the warnings that Tenon has written to a sandbox's log, each in a write of its own.
type notices struct {
	mu    sync.Mutex
	last  []string
	total int
}

func (n *notices) Write(line []byte) (int, error) {
	text, level, _ := logtag.Cut(line)
	notice, isOurs := strings.CutPrefix(string(text), "tenon: ")
	if isOurs && string(level) == "warn" {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.last = append(n.last[max(len(n.last)-mostNotices+1, 0):], fmt.Sprintf("%.2000s", strings.TrimSpace(notice)))
		n.total++
	}
	return len(line), nil
}

func (n *notices) count() int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.total
}

// since returns those that have come after an earlier count, without repeats.
func (n *notices) since(count int) []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Compact(slices.Clone(n.last[max(len(n.last)-(n.total-count), 0):]))
}
