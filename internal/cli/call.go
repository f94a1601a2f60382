package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/cli/terminal"
	"github.com/tenon-faas/tenon/internal/wire"
)

// A call is a request for a function.
type call struct {
	at                    string // a version or an alias; empty for the live function
	method, subpath, body string
	query                 url.Values
	header                http.Header
}

func (a *app) testCommand() *cobra.Command {
	k := a.functions()
	cmd := command("test", "Call a function, and say why if it does not answer",
		k.example("test")+"\n"+k.example("test")+` --method POST -H "Content-Type: application/json" -b '{"name": "Ada"}'`)
	method := option(cmd, "method", http.MethodGet, "HTTP method")
	choices(cmd, "method", httpMethods()...)
	body := option(cmd, "body|b", "", "request body")
	headers := option[[]string](cmd, "header|H", nil, "a header, as Name:value; repeatable")
	query := option[[]string](cmd, "query|q", nil, "a query parameter, as key=value; repeatable")
	subpath := option(cmd, "subpath", "", "path that the function sees")
	timeout := option(cmd, "timeout|t", time.Duration(0), "how long to wait, a build included (default: as long as the function may take)")
	async := option(cmd, "async", false, "have the call stored and delivered later, and print its ID")
	notBefore := option(cmd, "at", "", "make it an async call that waits until an RFC 3339 time, or for a duration such as 90m or 7d")
	at := atFlags(cmd)
	option(cmd, "dbtype", "", "has no effect, since Tenon keeps the logs itself")

	// run reads the flags, and has test make the call in the time that they allow.
	run := func(ctx context.Context, name string, test func(context.Context, call) error) error {
		c := call{method: strings.ToUpper(*method), subpath: *subpath, body: *body, query: url.Values{}, header: http.Header{}}
		c.at = at()
		for _, header := range *headers {
			name, value, ok := strings.Cut(header, ":")
			if !ok {
				return fmt.Errorf("--header takes Name:value, not %q", header)
			}
			c.header.Add(strings.TrimSpace(name), strings.TrimSpace(value))
		}
		if *async {
			c.header.Set(wire.HeaderInvokeMode, string(v1.InvokeAsync))
		}
		if changed(cmd, "at") {
			if _, err := wire.ParseDelay(*notBefore, time.Now()); err != nil {
				return fmt.Errorf("--at: %w", err)
			}
			c.header.Set(wire.HeaderNotBefore, strings.TrimSpace(*notBefore))
		}
		for _, pair := range *query {
			key, value, _ := strings.Cut(pair, "=")
			c.query.Add(key, value)
		}
		if *timeout > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, *timeout)
			defer cancel()
		}
		err := test(ctx, c)
		if errors.Is(ctx.Err(), context.DeadlineExceeded) && err != nil {
			return fmt.Errorf("function %q did not answer within %s; allow more with --timeout", name, *timeout)
		}
		return err
	}
	k.withOne(cmd, func(ctx context.Context, fn *v1.Function) error {
		if _, err := a.versionAt(ctx, fn, at()); err != nil {
			return err
		}
		return run(ctx, fn.Name, func(ctx context.Context, c call) error { return a.test(ctx, fn, c) })
	})
	return whenNoObjects(cmd, func(ctx context.Context, cmd *cobra.Command) error {
		name := flagText(cmd, "name")
		return run(ctx, name, func(ctx context.Context, c call) error { return a.testByAPI(ctx, name, c) })
	})
}

func (a *app) test(ctx context.Context, fn *v1.Function, c call) error {
	if err := a.settle(ctx, fn); err != nil && c.at == "" {
		return err
	}
	return a.printReply(ctx, fn, c)
}

// printReply makes a call, and prints its reply or returns why it has failed.
func (a *app) printReply(ctx context.Context, fn *v1.Function, c call) error {
	resp, err := a.call(ctx, fn, c)
	if err != nil {
		return a.withLog(ctx, fn, "", time.Minute, err)
	}
	defer resp.Body.Close()
	if resp.StatusCode >= http.StatusBadRequest {
		return a.withLog(ctx, fn, "", time.Minute, fmt.Errorf("function %q answered %s: %w", fn.Name, resp.Status, wire.ReadProblem(resp)))
	}
	if id := resp.Header.Get(wire.HeaderInvocationID); id != "" && resp.StatusCode == http.StatusAccepted {
		a.printf("Accepted (202)\ninvocationId: %s", id)
		return nil
	}
	if _, err := io.Copy(a.out, resp.Body); err != nil {
		return fmt.Errorf("the reply was cut off: %w", err)
	}
	terminal.EndLine(a.out)
	// A test call passes the routes by, so it can work where they do not.
	routes, _ := a.routesTo(ctx, fn)
	for _, t := range routes {
		if c := a.routes().current(t, v1.ConditionReady); c != nil && c.Reason == "RouteConflict" {
			a.warnf("%v", a.routes().problem(t))
		}
	}
	return nil
}

// withLog adds what a function has just printed to a failure. With some runtimes
// the cause is nowhere else.
func (a *app) withLog(ctx context.Context, fn *v1.Function, version string, since time.Duration, failure error) error {
	var end string
	query := url.Values{"tail": {"10"}, "since": {since.String()}, "version": {version}}
	// If the log cannot be read, the failure alone will do.
	_ = a.readLogs(ctx, fn.Namespace, "/functions/"+fn.Name+"/logs", query, func(line wire.LogLine) {
		if text := terminal.Strip(line.Text); text != "" {
			end += "\n  " + text
		}
	})
	if end == "" {
		return failure
	}
	return fmt.Errorf("%w\nIts log ends:%s", failure, end)
}

// call returns a function's own reply, whatever its status, or else why there is none.
func (a *app) call(ctx context.Context, fn *v1.Function, c call) (*http.Response, error) {
	var resp *http.Response
	err := a.await(ctx, noticeTime, func(ctx context.Context) (string, error) {
		a.progress.Show("Calling %s", fn.Name)
		reply, err := a.send(ctx, fn, c)
		resp = reply
		if err != nil || !fromRouter(reply) || reply.StatusCode != http.StatusNotFound {
			return "", err
		}
		// Each router hears of a new function or tenant by itself. The call has not run.
		reply.Body.Close()
		return fmt.Sprintf("the router to hear of function %q", fn.Name), a.notTenant(ctx, fn.Namespace)
	})
	if _, unheard := errors.AsType[*timeoutError](err); !unheard {
		if err != nil || !fromRouter(resp) {
			return resp, err
		}
		defer resp.Body.Close()
		err = fmt.Errorf("function %q did not answer (%s): %w", fn.Name, resp.Status, wire.ReadProblem(resp))
	}
	if c.at != "" { // the live function's problems are not this one's
		return nil, err
	}
	for _, problem := range a.problems(ctx, fn) {
		if _, cause, _ := strings.Cut(problem.Error(), "): "); cause == "" || !strings.Contains(err.Error(), cause) {
			err = errors.Join(err, problem)
		}
	}
	return nil, err
}

// fromRouter reports whether the router answered in a function's place.
func fromRouter(resp *http.Response) bool { return resp.Header.Get("X-Fission-Component") != "" }

func (a *app) send(ctx context.Context, fn *v1.Function, c call) (*http.Response, error) {
	subpath, query, _ := strings.Cut(c.subpath, "?")
	target := fn.Name
	if c.at != "" {
		target += ":" + c.at
	}
	path := "/functions/" + target + "/call/" + strings.TrimPrefix(subpath, "/")
	req, err := a.server.NewRequest(ctx, c.method, fn.Namespace, path, strings.NewReader(c.body))
	if err != nil {
		return nil, err
	}
	req.URL.RawQuery = strings.Trim(query+"&"+c.query.Encode(), "&")
	for name, values := range c.header {
		if name == "Authorization" { // the admin API's own is there
			name = wire.HeaderFunctionAuthorization
		}
		req.Header[name] = values
	}
	req.Host = cmp.Or(c.header.Get("Host"), req.Host)
	return a.server.HTTP.Transport.RoundTrip(req) // which follows no redirect
}
