// Package cli is the command line of the tenon program, with the commands that talk
// to a server. Those that run one are in package serve.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/tenon-faas/tenon/internal/cli/suggest"
)

// Run runs the command that args name, and returns the exit status. servers are
// the commands of package serve.
func Run(ctx context.Context, servers []*cobra.Command, args []string, stdout, stderr io.Writer) int {
	a := newApp(stdout, stderr)
	defer a.close()
	root := a.root(servers)
	root.SetArgs(args)
	root.SetOut(a.out)
	root.SetErr(a.errOut)
	if err := root.ExecuteContext(ctx); err != nil {
		if status, ok := errors.AsType[exitStatus](err); ok {
			return int(status)
		}
		if ctx.Err() != nil && errors.Is(err, context.Canceled) {
			err = errors.New("interrupted")
		}
		fmt.Fprintln(a.errOut, "Error:", a.advise(err))
		return 1
	}
	return 0
}

// Commands returns the tree of all commands, to be looked at and not run.
func Commands(servers []*cobra.Command) *cobra.Command {
	return newApp(io.Discard, io.Discard).root(servers)
}

func (a *app) root(servers []*cobra.Command) *cobra.Command {
	root := group("tenon", "Run functions for many tenants")
	root.Long = `Tenon runs functions for many tenants, standalone or on Kubernetes.

Commands talk to the server at TENON_API_URL, with the key in TENON_KEY. If its
certificate is from a private CA, TENON_API_CA has that CA, or names its file.

With --kubeconfig, or without those variables, they use a kubeconfig: KUBECONFIG,
that of the server which "tenon serve" runs by default, or else ~/.kube/config.`
	root.Example = `  tenon serve
  tenon deploy hello.js`
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetFlagErrorFunc(flagError)

	section := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	section("Run Tenon", servers...)
	section("Deploy", a.clients(a.deployCommand(), a.specCommand(), a.tenantCommand(), a.keyCommand(), a.migrateCommand())...)
	section("Run code", a.clients(a.workflowCommand(), a.execCodeCommand(), a.sandboxCommand(), a.credentialCommand())...)
	section("Manage objects", a.clients(
		a.environmentCommand(), a.functionCommand(), a.packageCommand(), a.routeCommand(),
		a.aliasCommand(), a.secretCommand(), a.volumeCommand(), a.timerCommand(), a.watchCommand(),
		a.queueCommand(), a.topicCommand(), a.canaryCommand(), a.archiveCommand(),
	)...)
	section("Look at the server", a.clients(a.consoleCommand(), a.usageCommand(), a.checkCommand(),
		a.versionCommand(), a.tokenCommand(), a.shellenvCommand(), a.backupCommand())...)
	root.AddCommand(
		unsupported("support", "use `tenon check` and `tenon tenant status`"),
		unsupported("plugin|plugins", "run the plugin's program itself"),
		referenceCommand(),
	)
	return root
}

// group returns a command that only holds others. Its names have | between them.
func group(names, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := command(names, short, "")
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return nil
		}
		var known []string
		for _, sub := range cmd.Commands() {
			if sub.IsAvailableCommand() {
				known = append(append(known, sub.Name()), sub.Aliases...)
			}
		}
		return fmt.Errorf("`%s` has no command %q%s", cmd.CommandPath(), args[0], suggest.Hint(args[0], known))
	}
	// The flags of a mistyped command are not what is wrong with it.
	cmd.FParseErrWhitelist.UnknownFlags = true
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	cmd.AddCommand(commands...)
	if len(commands) > 0 {
		cmd.Example = commands[0].Example
	}
	return cmd
}

// unsupported returns a command of Fission's that says what to do instead.
func unsupported(names, instead string) *cobra.Command {
	cmd := command(names, "Not supported", "")
	cmd.Hidden = true
	cmd.DisableFlagParsing = true
	cmd.Args = cobra.ArbitraryArgs
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return fmt.Errorf("`%s` is not supported: %s", cmd.CommandPath(), instead)
	}
	return cmd
}

// DefaultDataDir is where a standalone server keeps its state unless told
// otherwise, and where the other commands look for it.
func DefaultDataDir() string {
	if dir := os.Getenv("TENON_DATA_DIR"); dir != "" {
		return dir
	}
	if dir := os.Getenv("XDG_DATA_HOME"); dir != "" {
		return filepath.Join(dir, "tenon")
	}
	if home, err := os.UserHomeDir(); err == nil {
		return filepath.Join(home, ".local", "share", "tenon")
	}
	return ".tenon"
}
