package cli

import (
	"fmt"
	"time"

	"github.com/tenon-faas/tenon/internal/cli/terminal"
	"github.com/tenon-faas/tenon/internal/wire"
)

// printRunState prints a line such as: run 'o7' is running.
func (a *app) printRunState(run wire.Run) {
	verb := "is"
	if run.State == wire.RunSucceeded || run.State == wire.RunFailed {
		verb = "has"
	}
	a.printf("run '%s' %s %s", terminal.Strip(run.ID), verb, run.State)
}

// printRunOutput prints only JSON, for another program to read.
func (a *app) printRunOutput(run wire.Run) {
	if len(run.Output) > 0 {
		a.printf("%s", terminal.Strip(string(run.Output)))
	}
}

// runFailure returns why a run that has ended has not succeeded, or nil.
func runFailure(run wire.Run) error {
	id := terminal.Strip(run.ID)
	switch run.State {
	case wire.RunSucceeded:
		return nil
	case wire.RunCancelled:
		return fmt.Errorf("run '%s' was cancelled", id)
	default:
		return fmt.Errorf("run '%s' has failed: %s\n`tenon workflow retry --name %s --id %s` has it go on",
			id, terminal.Strip(run.Error), run.Workflow, id)
	}
}

func (a *app) printRun(run wire.Run) {
	for _, field := range [][2]string{
		{"run", run.ID}, {"workflow", run.Workflow}, {"state", string(run.State)}, {"version", run.Version},
		{"started", localTime(run.StartedAt)}, {"wakes", localTime(run.WakesAt)}, {"ended", localTime(run.EndedAt)},
		{"output", string(run.Output)}, {"error", run.Error},
	} {
		if field[1] != "" {
			a.printf("%s: %s", field[0], terminal.Strip(field[1]))
		}
	}
	var steps, events [][]any
	for _, s := range run.Steps {
		steps = append(steps, []any{s.Number, s.Kind, terminal.Strip(s.Name), s.State, s.Attempts, stepDetail(s)})
	}
	a.section("STEP KIND NAME STATE ATTEMPTS DETAIL", steps)
	for _, e := range run.Events {
		events = append(events, []any{terminal.Strip(e.Name), localTime(e.SentAt), inCell(string(e.Data))})
	}
	a.section("KEPT-EVENT SENT DATA", events)
}

// stepDetail says what a step has given, or what it waits for.
func stepDetail(s wire.Step) string {
	var detail string
	if s.State == wire.StepSucceeded {
		detail = string(s.Result)
	} else if s.Error != nil {
		detail = s.Error.Name + ": " + s.Error.Message
	}
	if s.State == wire.StepWaiting && !s.DueAt.IsZero() {
		detail = "until " + localTime(s.DueAt) + " " + detail
	}
	return inCell(detail)
}

// inCell returns as much of a user's text as suits a table.
func inCell(text string) string {
	text = terminal.Strip(text)
	if start := fmt.Sprintf("%.100s", text); start != text {
		return start + "..."
	}
	return text
}

func (a *app) printRuns(runs []wire.Run) {
	var rows [][]any
	for _, r := range runs {
		rows = append(rows, []any{terminal.Strip(r.ID), r.Workflow, r.State, r.Version, localTime(r.StartedAt), localTime(r.EndedAt)})
	}
	a.table("ID WORKFLOW STATE VERSION STARTED ENDED", rows)
}

// localTime returns "" for the zero time.
func localTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format(time.RFC3339)
}
