package e2e_test

import (
	"errors"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/wire"
	"github.com/tenon-faas/tenon/test/internal/platform"
)

// as runs tenon, or kubectl, with a kubeconfig.
func as(p *platform.Platform, kubeconfig, line string) platform.Result {
	args := strings.Fields(line)
	cmd := p.Command(args[1:]...)
	if args[0] == "kubectl" {
		cmd = p.Program("kubectl", args[1:]...)
	}
	cmd.Env = append(cmd.Env, "KUBECONFIG="+kubeconfig)
	return p.Run(cmd)
}

func TestBothACustomerWorksWithADeployKey(t *testing.T) {
	p := suite.Shared(t)
	shop, rival := p.Onboard("shop"), p.Onboard("rival")
	rival.Deploy("hello")
	file := shop.Kubeconfig("ci", v1.RoleDeploy)
	p.WriteFiles(map[string]string{"hello.js": platform.Probe("mine"), "large.js": platform.Probe("large") + "//" + strings.Repeat("-", 300<<10)})
	for _, step := range [][]string{
		{"tenon env create --name node --poolsize 0 --image " + p.Image(platform.Node)},
		{"tenon deploy hello.js --env node", shop.Name + ".localhost"},
		{"tenon deploy large.js --env node"},
		{"tenon fn test --name large", "large"},
		{"tenon fn logs --name hello"},
		{"tenon archive list", shop.Name},
		{"tenon tenant status", "Active"},
		{"kubectl create secret generic till --from-literal=a=b"},
		{"kubectl get functions", "hello"},
		{"tenon tenant export -o mine --with-secrets", "Function=2", "Secret=1"},
	} {
		as(p, file, step[0]).OK(step[1:]...)
	}
	shop.Expect("/hello", "mine")

	for _, line := range []string{
		"kubectl get functions -A", "kubectl get functions -n " + rival.Name, "kubectl get namespaces", "kubectl get tenantkeys",
		"kubectl annotate namespace " + shop.Name + " tenon.dev/max-instances=1000", "kubectl get secrets -n " + wire.DefaultNamespace,
		"tenon tenant disable -n " + shop.Name, "tenon tenant delete --yes -n " + shop.Name, "tenon key create --name more --role deploy",
	} {
		as(p, file, line).Fails("forbidden")
	}
	for _, line := range []string{"tenon fn logs --name hello -n " + rival.Name, "tenon archive list -n " + rival.Name, "tenon backup -o all"} {
		as(p, file, line).Fails()
	}

	p.Eventually("the key's use to show", func() error {
		if list := shop.CLI("key", "list").OK("ci", "deploy"); strings.HasSuffix(strings.TrimSpace(list), "never") {
			return errors.New(list)
		}
		return nil
	})
	if _, standalone := p.Installation().(*platform.Standalone); standalone { // a cluster's own audit log has these
		if !regexp.MustCompile(`audit.*` + shop.Name + `.*ci.*create.*secrets.*till`).MatchString(p.Log()) {
			t.Error("the log has no audit line for the Secret")
		}
	}
	shop.CLI("key", "create", "--name", "ci", "--role", "view").Fails("already")
	shop.CLI("key", "create", "--name", "x", "--role", "owner").Fails("deploy, view, call or exec")
	shop.CLI("key", "create", "--name", "x", "--role", "admin").Fails("leave out -n")
	shop.CLI("key", "revoke", "--name", "cj").Fails("ci")
	shop.CLI("key", "revoke", "--name", "ci").OK()
	p.Eventually("the key to be refused", func() error {
		if got := as(p, file, "kubectl get functions"); got.Code == 0 {
			return errors.New(got.Stdout)
		}
		return nil
	})
}

func TestBothARouteAsksForAKeyOfItsTenant(t *testing.T) {
	p := suite.Shared(t)
	shop, rival := p.Onboard("shop"), p.Onboard("rival")
	shop.Deploy("orders", platform.NoRoute)
	cli(shop, "route create --name orders --url /orders --function orders --auth key").OK()
	caller := shop.Key("partner", v1.RoleCall)
	shop.WaitForStatus("/orders", http.StatusUnauthorized)
	for _, token := range []string{"", "nonsense", rival.Key("partner", v1.RoleCall), p.Endpoints().AdminToken} {
		expectFailure(t, shop.With(token).Get("/orders"), http.StatusUnauthorized, "router", "unauthorized")
	}
	shop.With(shop.Key("reader", v1.RoleView)).WaitForStatus("/orders", http.StatusForbidden)
	must(t, shop.HasInstances(0))

	shop.With(caller).WaitForBody("/orders", "orders")
	seen := seenIn(t, shop.With(caller).Do(platform.Request{Path: "/orders?echo", Header: http.Header{"X-Tenon-Key": {"boss"}}}))
	if seen.Headers["x-tenon-key"] != "partner" || seen.Headers["authorization"] != "" {
		t.Errorf("the function got %v", seen.Headers)
	}

	cli(shop, "route update --name orders --auth none").OK()
	shop.WaitForBody("/orders", "orders")
	if seen := seenIn(t, shop.Do(platform.Request{Path: "/orders?echo", Header: http.Header{"X-Tenon-Key": {"boss"}}})); seen.Headers["x-tenon-key"] != "" {
		t.Errorf("a caller named a key: %v", seen.Headers)
	}
	shop.Kubectl("annotate", "httptrigger", "orders", v1.AnnotationAuth+"=keys").OK()
	shop.WaitForProblem(&v1.HTTPTrigger{}, "orders", v1.AnnotationAuth)
	shop.With(caller).WaitForStatus("/orders", http.StatusServiceUnavailable)
}

func TestBothAKeyFollowsItsTenant(t *testing.T) {
	p := suite.Shared(t)
	shop := p.Onboard("shop")
	key := p.Admin().With(shop.Key("ci", v1.RoleDeploy))
	key.ExpectStatus("/api/whoami", http.StatusOK, shop.Name)
	var stored v1.TenantKey
	shop.Read(&stored, "ci")

	shop.Offboard()
	key.WaitForStatus("/api/whoami", http.StatusUnauthorized)
	shop.WaitForNothingHeld()
	if n := shop.Ledger().Stores["keys"]; n != 1 {
		t.Errorf("%d keys are stored", n)
	}
	shop.Onboard()
	key.WaitForStatus("/api/whoami", http.StatusOK)

	shop.DeleteNamespace()
	shop.WaitForNothingStored()
	shop.CreateNamespace()
	shop.Onboard()
	shop.Apply(&v1.TenantKey{ObjectMeta: platform.Named("copied"), Spec: stored.Spec})
	p.Admin().With(shop.Key("ci", v1.RoleDeploy)).ExpectStatus("/api/whoami", http.StatusOK)
	key.ExpectStatus("/api/whoami", http.StatusUnauthorized)
}

func TestStandaloneAKeyThatEndsTakesItsWatchesWithIt(t *testing.T) {
	p := suite.Shared(t)
	shop := p.Onboard("shop")
	p.Admin().With(shop.Key("brief", v1.RoleView, "--expires", "1s")).WaitForStatus("/api/whoami", http.StatusUnauthorized)

	watch, err := clientOf(t, shop.Kubeconfig("ci", v1.RoleView)).Watch(t.Context(), &v1.FunctionList{}, client.InNamespace(shop.Name))
	must(t, err)
	defer watch.Stop()
	shop.CLI("key", "revoke", "--name", "ci").OK()
	p.Eventually("the watch to end", func() error {
		select {
		case _, open := <-watch.ResultChan():
			if !open {
				return nil
			}
		default:
		}
		return errors.New("it is open")
	})
}

func clientOf(t *testing.T, kubeconfig string) client.WithWatch {
	t.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	must(t, err)
	c, err := kube.NewClient(config)
	must(t, err)
	return c
}
