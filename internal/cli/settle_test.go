package cli

import (
	"context"
	"errors"
	"reflect"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/cli/conn"
)

// A stillServer holds one object, at a moment that a real server passes too quickly to test.
type stillServer struct {
	client.WithWatch

	holds client.Object
}

func (s stillServer) Get(_ context.Context, _ client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	if reflect.TypeOf(into) != reflect.TypeOf(s.holds) {
		return errors.New("not found")
	}
	reflect.ValueOf(into).Elem().Set(reflect.ValueOf(s.holds).Elem())
	return nil
}

func TestAStatusThatBlamesWhatIsMendedIsWaitedOut(t *testing.T) {
	built := &v1.Package{Spec: v1.PackageSpec{Deployment: v1.Archive{Literal: []byte("code")}}}
	builder := &v1.Environment{Spec: v1.EnvironmentSpec{Builder: v1.Builder{Image: "node-builder"}}}
	for _, c := range []struct {
		reason         string
		broken, mended client.Object
	}{
		{"FunctionNotFound", nil, &v1.Function{}},
		{"EnvironmentNotFound", nil, &v1.Environment{}},
		{"NoBuilder", &v1.Environment{}, builder},
		{"PackageNotFound", nil, &v1.Package{}},
		{"PackageBuildPending", &v1.Package{}, built},
		{"PackageBuildFailed", &v1.Package{}, built},
	} {
		caughtUp := func(other client.Object) bool {
			a := &app{server: &conn.Conn{WithWatch: stillServer{holds: other}}}
			conditions := []metav1.Condition{{Type: v1.ConditionReady, Status: metav1.ConditionFalse, Reason: c.reason}}
			route, fn := &v1.HTTPTrigger{}, &v1.Function{}
			route.Status.Conditions, fn.Status.Conditions = conditions, conditions
			if c.reason == "FunctionNotFound" {
				return a.routes().caughtUp(t.Context(), route)
			}
			return a.functions().caughtUp(t.Context(), fn)
		}
		if !caughtUp(c.broken) || caughtUp(c.mended) {
			t.Errorf("%s should be believed while it is true, and only then", c.reason)
		}
	}
}
