package platform

import (
	"context"
	"errors"
	"os"

	v1 "github.com/tenon-faas/tenon/api/v1"
)

// external is an install that somebody else runs, and that may be Fission's. Only
// its API and its router can be used.
type external struct{}

func newExternal(*Suite) (Installation, error) { return external{}, nil }

func (external) Start(_ context.Context, flags []string) (Endpoints, error) {
	if len(flags) > 0 {
		return Endpoints{}, errors.ErrUnsupported
	}
	return Endpoints{Kubeconfig: os.Getenv("KUBECONFIG"), Router: os.Getenv("TENON_TEST_ROUTER")}, nil
}

func (external) Stop(context.Context, bool) error           { return errors.ErrUnsupported }
func (external) Kill(context.Context, string, string) error { return errors.ErrUnsupported }
func (external) Close(context.Context) error                { return nil }
func (external) Log(context.Context) string                 { return "" }
func (external) Image(Language) string                      { return os.Getenv("TENON_TEST_IMAGE") }
func (external) BuilderImage(Language) string               { return "" }
func (external) Executors() []v1.ExecutorType               { return []v1.ExecutorType{v1.ExecutorPool} }

func (external) Instances(context.Context, string) ([]string, error) {
	return nil, errors.ErrUnsupported
}
