package server

import (
	"io"

	"github.com/tenon-faas/tenon/internal/tenant"
)

// addObservation adds what shows operators and tenants what is happening, and
// returns where instances' output goes.
func (n *Node) addObservation() func(t *tenant.Tenant, function, instanceID string) io.WriteCloser {
	return func(*tenant.Tenant, string, string) io.WriteCloser { return discard{io.Discard} }
}

type discard struct{ io.Writer }

func (discard) Close() error { return nil }
