package server

import (
	"github.com/spf13/pflag"

	"github.com/tenon-faas/tenon/internal/router"
)

// TriggerConfig is the operator's part of the triggers.
type TriggerConfig struct{}

// Flags binds c to flags.
func (c *TriggerConfig) Flags(*pflag.FlagSet) {}

// addTriggers adds the subscribers that call functions by themselves.
func (n *Node) addTriggers(ControllerOptions, *router.Client) error { return nil }
