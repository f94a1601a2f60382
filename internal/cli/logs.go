package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tenon-faas/tenon/internal/cli/terminal"
	"github.com/tenon-faas/tenon/internal/wire"
)

// An ageOrTime is a flag's value, which the server reads.
type ageOrTime string

func (v *ageOrTime) String() string { return string(*v) }
func (*ageOrTime) Type() string     { return "duration" }

func (v *ageOrTime) Set(text string) error {
	if age, err := time.ParseDuration(text); err != nil || age != 0 { // 0 sets no bound
		*v = ageOrTime(text)
	}
	return nil
}

func (a *app) logsCommand() *cobra.Command {
	k := a.functions()
	cmd := command("logs|log", "Print what a function's instances have printed, past ones too",
		k.example("logs")+" -f\n"+k.example("logs")+" --since 10m --level warn --detail\n"+
			"tenon fn logs --request-id 0b5e6c1e-8f0d-4a51-9f3c-6f1d2a7c9e44")
	name := k.nameFlag(cmd)
	follow := option(cmd, "follow|f", false, "go on printing new lines")
	since := new(ageOrTime)
	cmd.Flags().Var(since, "since", "only lines no older than this, such as 10m, or later than a time in UTC such as 2026-12-01T14:00")
	filters := map[string]*string{
		"since": (*string)(since),
		"until": option(cmd, "until", "", "only earlier lines, written as --since is"),
		"grep":  option(cmd, "grep", "", "only lines that match this regular expression"),
		"level": option(cmd, "level", "", "only lines of this level and above: debug, info, warn or error"),
		"requestId": option(cmd, "request-id", "",
			"only the lines of the call with this X-Fission-Request-Id, and why it failed; needs no --name"),
	}
	choices(cmd, "level", "debug", "info", "warn", "error")
	failures := option(cmd, "failures", false, "in place of the output, the calls that failed, each with its request id")
	count := option(cmd, "recordcount", 20,
		"how many of the last lines to print; 0 for all, which is the default with --since or --request-id")
	detail := option(cmd, "detail|d", false, "put the time and the instance before each line")
	reverse := option(cmd, "reverse|r", false, "print the newest line first")
	instance := option(cmd, "pod|instance", "", "only the lines of this instance, as --detail names it")
	at := atFlags(cmd)
	option(cmd, "all-pods", false, "has no effect, since that is the default")
	option(cmd, "dbtype", "", "has no effect, since Tenon keeps the logs itself")

	cmd.RunE = a.online(func(ctx context.Context) (err error) {
		query := url.Values{"follow": {strconv.FormatBool(*follow)}, "instance": {*instance}}
		requestID := *filters["requestId"]
		for name, value := range filters {
			query.Set(name, *value)
		}
		if *filters["since"] == "" && requestID == "" || changed(cmd, "recordcount") {
			query.Set("tail", strconv.Itoa(*count))
		}
		path := "/logs"
		switch {
		case *count < 0:
			return errors.New("--recordcount must be 0 or more")
		case *follow && *reverse:
			return errors.New("--reverse needs the log to end; leave out --follow")
		case *name == "" && requestID == "":
			return errors.New(`required flag(s) "name" not set; give it, or --request-id`)
		case *name != "":
			version, err := a.loggedVersion(ctx, *name, at())
			if err != nil {
				return err
			}
			query.Set("version", version)
			path = "/functions/" + url.PathEscape(*name) + "/logs"
			if *failures {
				path = "/functions/" + url.PathEscape(*name) + "/failures"
			}
		}
		var held []wire.LogLine
		found := false
		err = a.readLogs(ctx, a.namespace, path, query, func(line wire.LogLine) {
			found = true
			if *failures && line.RequestID != "" {
				line.Text = line.RequestID + " " + strings.TrimPrefix(line.Text, "tenon: ")
			}
			if *reverse {
				held = append(held, line)
			} else {
				a.printLogLine(line, *detail)
			}
		})
		for _, line := range slices.Backward(held) {
			a.printLogLine(line, *detail)
		}
		switch {
		case *follow && ctx.Err() != nil:
			return nil // an interrupt is the way to end it
		case *follow && err == nil:
			return fmt.Errorf("the log has ended: tenant %q has left, or the server has stopped", a.namespace)
		case !found && err == nil && requestID != "":
			a.warnf("no line in %s has that request id: the call printed nothing and did not fail, is another tenant's, or is too old",
				a.namespace)
		}
		return err
	})
	return cmd
}

// loggedVersion returns the name under which a version's lines are kept, or "" if at is.
// A log outlives its function, so that may be gone, as long as it has left lines.
func (a *app) loggedVersion(ctx context.Context, function, at string) (string, error) {
	if function == wire.ExecName {
		return "", nil
	} else if a.server.Direct {
		return a.loggedVersionByAPI(ctx, function, at)
	}
	fn, err := a.functions().find(ctx, function)
	if apierrors.IsNotFound(err) && a.hasLog(ctx, function) {
		return versionName(function, at), nil
	} else if err != nil {
		return "", err
	}
	version, err := a.versionAt(ctx, fn, at)
	if err != nil {
		return "", err
	}
	return version.Name, nil
}

func (a *app) loggedVersionByAPI(ctx context.Context, function, at string) (string, error) {
	_, err := a.functionByAPI(ctx, function)
	if err != nil && (wire.StatusOf(err) != http.StatusNotFound || !a.hasLog(ctx, function)) {
		return "", err
	}
	if at == "" {
		return "", nil
	}
	var alias wire.Alias
	err = a.server.Call(ctx, http.MethodGet, a.namespace, "/aliases/"+url.PathEscape(at), &alias)
	if err == nil && alias.Function == function {
		return cmp.Or(alias.ResolvedVersion, alias.Version), nil
	}
	return versionName(function, at), nil
}

// versionName makes api-v3 of v3 or 3, and leaves any other name as it is.
func versionName(function, at string) string {
	if sequence, err := strconv.Atoi(strings.TrimPrefix(at, "v")); err == nil {
		return fmt.Sprintf("%s-v%d", function, sequence)
	}
	return at
}

func (a *app) hasLog(ctx context.Context, function string) (found bool) {
	for _, stream := range []string{"/logs", "/failures"} {
		// After an error, that the function does not exist is still the best thing to say.
		_ = a.readLogs(ctx, a.namespace, "/functions/"+url.PathEscape(function)+stream,
			url.Values{"tail": {"1"}}, func(wire.LogLine) { found = true })
	}
	return found
}

func (a *app) readLogs(ctx context.Context, namespace, path string, query url.Values, each func(wire.LogLine)) error {
	body, err := a.server.Open(ctx, http.MethodGet, namespace, path+"?"+query.Encode())
	if err != nil {
		return err
	}
	defer body.Close()
	for lines := json.NewDecoder(body); ; {
		var line wire.LogLine
		if err := lines.Decode(&line); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("the log was cut off: %w", err)
		}
		each(line)
	}
}

// printLogLine strips escape codes even for a pipe, which often ends at a terminal.
func (a *app) printLogLine(line wire.LogLine, detail bool) {
	switch text := terminal.Strip(line.Text); {
	case line.Dropped > 0:
		a.printf("[%d lines dropped]", line.Dropped)
	case detail:
		a.printf("%s %s %s", line.Time.UTC().Format("2006-01-02T15:04:05.000Z07:00"), line.Instance, text)
	default:
		a.printf("%s", text)
	}
}
