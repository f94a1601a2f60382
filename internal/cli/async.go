package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/cli/terminal"
	"github.com/tenon-faas/tenon/internal/wire"
)

const modeUsage = "async to store each call and deliver it later, with retries; sync to stop that"

func parseMode(text string) (v1.InvocationMode, error) {
	switch text {
	case "", "sync":
		return "", nil
	case string(v1.InvokeAsync):
		return v1.InvokeAsync, nil
	}
	return "", fmt.Errorf("--invocation-mode is async or sync, not %q", text)
}

// asyncOptions are the flags that say how a function's async calls are delivered. Each changes only its own setting.
type asyncOptions struct {
	cmd                        *cobra.Command
	attempts                   *int32
	maxAge                     *time.Duration
	onSuccess, onFailure       *string
	successTopic, failureTopic *string
}

func addAsyncOptions(cmd *cobra.Command) asyncOptions {
	o := asyncOptions{
		cmd:      cmd,
		attempts: option(cmd, "async-retry-max-attempts", int32(0), "attempts at an async call, the first included, up to 20 (default 3)"),
		maxAge:   option(cmd, "async-max-age", time.Duration(0), "how long after it is due an async call is given up (default 6h)"),
		onSuccess: option(cmd, "async-on-success", "",
			`function, or FUNCTION:ALIAS, to tell of each async call that succeeds; "" for none`),
		onFailure: option(cmd, "async-on-failure", "",
			`function, or FUNCTION:ALIAS, to tell of each async call that fails for good; "" for none`),
		successTopic: option(cmd, "async-on-success-topic", "", "built-in topic to tell in place of a function"),
		failureTopic: option(cmd, "async-on-failure-topic", "", "built-in topic to tell in place of a function"),
	}
	cmd.MarkFlagsMutuallyExclusive("async-on-success", "async-on-success-topic")
	cmd.MarkFlagsMutuallyExclusive("async-on-failure", "async-on-failure-topic")
	return o
}

func (o asyncOptions) check() error {
	if changed(o.cmd, "async-retry-max-attempts") && (*o.attempts < 1 || *o.attempts > 20) {
		return errors.New("--async-retry-max-attempts must be from 1 to 20")
	}
	return nil
}

// settings returns nil if none of the flags was given.
func (o asyncOptions) settings() *wire.AsyncSettings {
	s := wire.AsyncSettings{
		MaxAttempts:    ifGiven(o.cmd, "async-retry-max-attempts", *o.attempts),
		MaxAge:         ifGiven(o.cmd, "async-max-age", o.maxAge.String()),
		OnSuccess:      ifGiven(o.cmd, "async-on-success", *o.onSuccess),
		OnFailure:      ifGiven(o.cmd, "async-on-failure", *o.onFailure),
		OnSuccessTopic: ifGiven(o.cmd, "async-on-success-topic", *o.successTopic),
		OnFailureTopic: ifGiven(o.cmd, "async-on-failure-topic", *o.failureTopic),
	}
	if s == (wire.AsyncSettings{}) {
		return nil
	}
	return &s
}

// asyncFlags adds the asyncOptions to a command that writes a Function.
func (a *app) asyncFlags(f *functionForm) {
	o := addAsyncOptions(f.cmd)
	f.edit(func(ctx context.Context, fn *v1.Function) error {
		if err := o.check(); err != nil {
			return err
		}
		for _, name := range []string{*o.onSuccess, *o.onFailure} {
			if function, _, _ := strings.Cut(name, ":"); name != "" && f.specs == nil {
				a.warnOfMissingFunctions(ctx, function)
			}
		}
		spec := *cmp.Or(fn.Spec.Invocation, &v1.Invocation{})
		if changed(f.cmd, "async-retry-max-attempts") {
			spec.Retry.MaxAttempts = *o.attempts
		}
		if changed(f.cmd, "async-max-age") {
			spec.MaxAge = &metav1.Duration{Duration: *o.maxAge}
		}
		if changed(f.cmd, "async-on-success", "async-on-success-topic") {
			spec.OnSuccess = destination(*o.onSuccess, *o.successTopic)
		}
		if changed(f.cmd, "async-on-failure", "async-on-failure-topic") {
			spec.OnFailure = destination(*o.onFailure, *o.failureTopic)
		}
		fn.Spec.Invocation = &spec
		if spec == (v1.Invocation{}) {
			fn.Spec.Invocation = nil
		}
		return nil
	})
}

func destination(name, topic string) *v1.Destination {
	if topic != "" {
		return &v1.Destination{Topic: &v1.TopicReference{MessageQueueType: v1.QueueBuiltIn, Topic: topic}}
	} else if name == "" {
		return nil
	}
	function, alias, _ := strings.Cut(name, ":")
	return &v1.Destination{Function: &v1.FunctionReference{Type: v1.ByName, Name: function, Alias: alias}}
}

func (a *app) resultCommand() *cobra.Command {
	cmd := command("result", "Show how far an async call has come, and its reply",
		"tenon fn result --id asyncinv/019b6a41c3f08d21e5a7c94b0f6d3e82 --wait")
	id := option(cmd, "id", "", "the invocationId that the call was accepted with")
	wait := option(cmd, "wait", false, "return once it has succeeded or failed; the exit status then says which")
	timeout := option(cmd, "timeout", time.Duration(0), "how long to wait (default: until it has ended)")
	output := outputFlag(cmd)
	require(cmd, "id")
	cmd.RunE = a.online(func(ctx context.Context) error {
		var r wire.CallResult
		err := a.await(ctx, *timeout, func(ctx context.Context) (string, error) {
			r = wire.CallResult{}
			err := a.server.Call(ctx, http.MethodGet, a.namespace, "/async/"+url.PathEscape(*id), &r)
			if *wait && wire.StatusOf(err) == http.StatusServiceUnavailable {
				return "the store: " + err.Error(), nil
			} else if err != nil || !*wait || r.State.Ended() {
				return "", err
			}
			return fmt.Sprintf("the call, which is %s after %d attempts", r.State, r.Attempts), nil
		})
		if err != nil {
			return err
		} else if err := a.show(*output, r, func() { a.printResult(r) }); err != nil || !*wait || r.State != wire.CallFailed {
			return err
		}
		return fmt.Errorf("the call has failed (%s); `tenon fn dlq redrive --id %s` tries it again", r.Reason, r.ID)
	})
	return cmd
}

func (a *app) cancelCallCommand() *cobra.Command {
	cmd := command("cancel", "Cancel an async call before its first attempt", "tenon fn cancel --id asyncinv/019b6a41c3f08d21e5a7c94b0f6d3e82")
	id := option(cmd, "id", "", "the invocationId that the call was accepted with")
	require(cmd, "id")
	cmd.RunE = a.online(func(ctx context.Context) error {
		if *id == "" {
			return errEmptyFlag("id")
		}
		if err := a.server.Call(ctx, http.MethodDelete, a.namespace, "/async/"+url.PathEscape(*id), nil); err != nil {
			return err
		}
		a.printf("call cancelled")
		return nil
	})
	return cmd
}

func (a *app) printResult(r wire.CallResult) {
	a.printf("function: %s\nstate: %s\nattempts: %d", r.Function, r.State, r.Attempts)
	if r.Reason != "" {
		a.printf("reason: %s", r.Reason)
	}
	if !r.NextAttemptAt.IsZero() {
		a.printf("next attempt: %s", localTime(r.NextAttemptAt))
	}
	switch reply := r.Reply; {
	case reply == nil:
	case reply.Status == 0:
		a.printf("reply: none; the call was cut off")
	case reply.Binary != nil:
		a.printf("reply: %d, with %d bytes that are not text; -o json has them", reply.Status, len(reply.Binary))
	default:
		a.printf("reply: %d %s", reply.Status, strings.TrimSpace(terminal.Strip(reply.Body)))
	}
	if r.Reply != nil && r.Reply.Truncated {
		a.warnf("only the start of the reply was kept")
	}
}
