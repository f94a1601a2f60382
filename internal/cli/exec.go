package cli

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenon-faas/tenon/internal/wire"
)

// An exitStatus is the error of a command whose status is that of another program, which has said what there is to say.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprint("exit status ", int(s)) }

func (a *app) execCommand() *cobra.Command {
	k := a.functions()
	cmd := command("exec", "Run a command once, with a function's code and variables",
		k.example("exec")+" -- python manage.py migrate\n"+k.example("exec")+" -- sh -c 'ls | wc -l'")
	cmd.Use = "exec --name NAME -- COMMAND [ARGUMENT...]"
	name := k.nameFlag(cmd)
	require(cmd, "name")
	timeout := option(cmd, "timeout|t", 15*time.Minute, "how long the command may take, up to 24h")
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 || cmd.ArgsLenAtDash() != 0 {
			return errors.New("give the command after --, as in `tenon fn exec --name shop -- npm run seed`")
		}
		return nil
	}
	cmd.RunE = func(cmd *cobra.Command, words []string) error {
		if *timeout <= 0 || *timeout > 24*time.Hour {
			return fmt.Errorf("--timeout is %v; give a time above 0 and at most 24h", *timeout)
		}
		ctx := cmd.Context()
		if err := a.connect(ctx); err != nil {
			return err
		}
		api, err := a.server.API(ctx, a.namespace)
		if err != nil {
			return err
		}
		request := wire.ExecRequest{Command: words, TimeoutSeconds: wholeSeconds(*timeout)}
		code, err := api.Exec(ctx, a.namespace, *name, request, a.out)
		if err != nil || code == 0 {
			return err
		}
		return exitStatus(code)
	}
	return cmd
}
