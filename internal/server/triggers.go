package server

import (
	"github.com/spf13/pflag"

	"github.com/tenon-faas/tenon/internal/router"
	"github.com/tenon-faas/tenon/internal/trigger"
)

// TriggerConfig is the operator's part of the triggers.
type TriggerConfig struct{}

// Flags binds c to flags.
func (c *TriggerConfig) Flags(*pflag.FlagSet) {}

// addTriggers adds the subscribers that call functions by themselves.
func (n *Node) addTriggers(_ ControllerOptions, functions *router.Client) error {
	n.subscribe("triggers", trigger.New(trigger.Options{Client: n.opts.Client, Hub: n.hub, Functions: functions, Stats: n.routerStats, Log: n.opts.Log}))
	return nil
}
