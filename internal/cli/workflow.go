package cli

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenon-faas/tenon/internal/wire"
)

func (a *app) workflowCommand() *cobra.Command {
	return group("workflow|workflows|wf", "Start and follow the runs of workflows",
		a.startRunCommand(), a.sendEventCommand(), a.getRunCommand(), a.listRunsCommand(), a.cancelRunCommand(), a.retryRunCommand())
}

func runsPath(workflow string) string { return "/workflows/" + url.PathEscape(workflow) + "/runs" }

func runPath(workflow, id string) string { return runsPath(workflow) + "/" + url.PathEscape(id) }

func (a *app) startRunCommand() *cobra.Command {
	cmd := command("start", "Start a run of a workflow", `tenon workflow start --name order --id o7 --input '{"amount": 42}'
tenon workflow start --name order --input @order.json --wait`)
	name := option(cmd, "name", "", "the workflow's function, or FUNCTION:ALIAS")
	id := option(cmd, "id", "", "the run's id; starting an id again gives the same run (default: a new one)")
	readInput := jsonFlag(cmd, "input", "what the workflow gets")
	wait, timeout := runWaitFlags(cmd)
	output := outputFlag(cmd)
	require(cmd, "name")
	cmd.RunE = a.online(func(ctx context.Context) error {
		if *name == "" {
			return errEmptyFlag("name")
		} else if *id == "" && changed(cmd, "id") { // A script's unset variable must not start a second run.
			return errEmptyFlag("id")
		}
		input, err := readInput()
		if err != nil {
			return err
		}
		var run wire.Run
		if err := a.server.Send(ctx, http.MethodPost, a.namespace, runsPath(*name), wire.RunRequest{ID: *id, Input: input}, &run); err != nil {
			return err
		}
		if !*wait {
			return a.show(*output, run, func() { a.printRunState(run) })
		}
		if run, err = a.awaitRun(ctx, run.Workflow, run.ID, *timeout); err != nil {
			return err
		}
		if err := a.show(*output, run, func() { a.printRunOutput(run) }); err != nil {
			return err
		}
		return runFailure(run)
	})
	return cmd
}

func errEmptyFlag(name string) error { return fmt.Errorf("--%s is empty; give it a value", name) }

func runWaitFlags(cmd *cobra.Command) (wait *bool, timeout *time.Duration) {
	wait = option(cmd, "wait", false, "return once the run has ended; the exit status then says whether it has succeeded")
	timeout = option(cmd, "timeout", time.Duration(0), "how long --wait waits; the run goes on (default: until it has ended)")
	return wait, timeout
}

// awaitRun returns a run once it has ended. A timeout of 0 is none.
func (a *app) awaitRun(ctx context.Context, workflow, id string, timeout time.Duration) (wire.Run, error) {
	waitingFor := fmt.Sprintf("run '%s', which goes on", id)
	limited := ctx
	if timeout > 0 { // The server holds each request for a while, so the timeout must be able to cut one.
		var cancel context.CancelFunc
		limited, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	var run wire.Run
	err := a.await(limited, 0, func(ctx context.Context) (string, error) {
		run = wire.Run{}
		err := a.server.Call(ctx, http.MethodGet, a.namespace, runPath(workflow, id)+"?wait=true", &run)
		switch {
		case wire.StatusOf(err) == http.StatusServiceUnavailable:
			return "the store: " + err.Error(), nil
		case err != nil || run.State.Ended():
			return "", err
		}
		return waitingFor, nil
	})
	if err != nil && limited.Err() != nil && ctx.Err() == nil {
		return run, &timeoutError{timeout, waitingFor}
	}
	return run, err
}

// withRun makes cmd work on the run that its flags name.
func (a *app) withRun(cmd *cobra.Command, work func(ctx context.Context, workflow, id string) error) *cobra.Command {
	name := option(cmd, "name", "", "the workflow's function (default: the only one that has a run with this id)")
	id := option(cmd, "id", "", "the run's id")
	require(cmd, "id")
	cmd.RunE = a.online(func(ctx context.Context) (err error) {
		if *id == "" {
			return errEmptyFlag("id")
		}
		workflow := *name
		if workflow == "" {
			if workflow, err = a.workflowWithRun(ctx, *id); err != nil {
				return err
			}
		}
		return work(ctx, workflow, *id)
	})
	return cmd
}

// workflowWithRun returns the name of the one workflow that has a run with this id.
func (a *app) workflowWithRun(ctx context.Context, id string) (string, error) {
	functions, err := listByAPI[wire.Function](ctx, a, a.namespace, "/functions")
	if err != nil {
		return "", err
	}
	var names []string
	for _, fn := range functions { // A function that is no longer a workflow may still have runs.
		err := a.server.Call(ctx, http.MethodGet, a.namespace, runPath(fn.Name, id), nil)
		if err == nil {
			names = append(names, fn.Name)
		} else if wire.StatusOf(err) != http.StatusNotFound {
			return "", err
		}
	}
	switch len(names) {
	case 0:
		return "", fmt.Errorf("the run %q was not found in any workflow of %s; see `tenon workflow list`, and give --name", id, a.namespace)
	case 1:
		return names[0], nil
	}
	return "", fmt.Errorf("%s each have a run %q; say which with --name", strings.Join(names, " and "), id)
}

func (a *app) sendEventCommand() *cobra.Command {
	cmd := command("send", "Send an event to a run, which keeps it until a step waits for it",
		`tenon workflow send --name order --id o7 --event approved --data '{"by": "finance"}'`)
	event := option(cmd, "event", "", "the event's name")
	readData := jsonFlag(cmd, "data", "what the step that waits gets")
	require(cmd, "event")
	return a.withRun(cmd, func(ctx context.Context, workflow, id string) error {
		data, err := readData()
		if err != nil {
			return err
		}
		path := runPath(workflow, id) + "/events"
		if err := a.server.Send(ctx, http.MethodPost, a.namespace, path, wire.RunEvent{Name: *event, Data: data}, nil); err != nil {
			return err
		}
		a.printf("event sent")
		return nil
	})
}

func (a *app) getRunCommand() *cobra.Command {
	cmd := command("get", "Show a run, with its steps", "tenon workflow get --name order --id o7\ntenon workflow get --id o7 --wait -o json")
	wait, timeout := runWaitFlags(cmd)
	output := outputFlag(cmd)
	return a.withRun(cmd, func(ctx context.Context, workflow, id string) (err error) {
		var run wire.Run
		if *wait {
			run, err = a.awaitRun(ctx, workflow, id, *timeout)
		} else {
			err = a.server.Call(ctx, http.MethodGet, a.namespace, runPath(workflow, id), &run)
		}
		if err != nil {
			return err
		}
		if err := a.show(*output, run, func() { a.printRun(run) }); err != nil || !*wait {
			return err
		}
		return runFailure(run)
	})
}

func (a *app) listRunsCommand() *cobra.Command {
	cmd := command("list", "List runs, the newest first", "tenon workflow list --name order --state failed")
	name := option(cmd, "name", "", "only those of this workflow")
	state := option(cmd, "state", "", "only those that are running, waiting, succeeded, failed or cancelled")
	choices(cmd, "state", "running", "waiting", "succeeded", "failed", "cancelled")
	limit := option(cmd, "limit", 100, "most to list; 0 for all")
	output := outputFlag(cmd)
	cmd.RunE = a.online(func(ctx context.Context) error {
		filter := url.Values{}
		if *name != "" {
			filter.Set("workflow", *name)
		}
		if *state != "" {
			filter.Set("state", *state)
		}
		runs, err := listUpTo[wire.Run](ctx, a, "/runs", filter, *limit)
		if err != nil {
			return err
		}
		return a.show(*output, runs, func() { a.printRuns(runs) })
	})
	return cmd
}

func (a *app) cancelRunCommand() *cobra.Command {
	cmd := command("cancel", "End a run where it is", "tenon workflow cancel --name order --id o7")
	return a.withRun(cmd, func(ctx context.Context, workflow, id string) error {
		return a.changeRun(ctx, runPath(workflow, id)+"/cancel")
	})
}

func (a *app) retryRunCommand() *cobra.Command {
	cmd := command("retry", "Have a run go on from the step that failed", "tenon workflow retry --name order --id o7 --live")
	live := option(cmd, "live", false, "move the run to the version that is live now")
	return a.withRun(cmd, func(ctx context.Context, workflow, id string) error {
		return a.changeRun(ctx, runPath(workflow, id)+"/retry?live="+strconv.FormatBool(*live))
	})
}

func (a *app) changeRun(ctx context.Context, path string) error {
	var run wire.Run
	if err := a.server.Call(ctx, http.MethodPost, a.namespace, path, &run); err != nil {
		return err
	}
	a.printRunState(run)
	return nil
}
