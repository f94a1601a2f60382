// Package cli is the command line of the tenon program.
package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
)

// Run runs the command that args name, and returns the exit status.
func Run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	root := newRoot()
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	if err := root.ExecuteContext(ctx); err != nil {
		_, _ = fmt.Fprintln(stderr, "Error:", err)
		return 1
	}
	return 0
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:           "tenon",
		Short:         "Run functions for many tenants",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(serverCommands()...)
	return root
}

// defaultDataDir is where a standalone server keeps its state unless told
// otherwise, and where the other commands look for it.
func defaultDataDir() string {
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
