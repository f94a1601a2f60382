package cli

import "github.com/spf13/cobra"

// serverCommands are those that run Tenon rather than talk to it.
func serverCommands() []*cobra.Command { return []*cobra.Command{controllerCommand(), routerCommand()} }
