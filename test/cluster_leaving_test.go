package e2e_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"

	v1 "github.com/tenon-faas/tenon/api/v1"
	"github.com/tenon-faas/tenon/test/internal/platform"
)

// clusterObjects lists the namespace's objects of every kind that Tenon might
// make there, and whatever is named for the namespace elsewhere.
func clusterObjects(p *platform.Platform, n *platform.Tenant) string {
	const kinds = "all,rolebindings,roles,serviceaccounts,networkpolicies,secrets,configmaps,endpointslices"
	objects := n.Kubectl("get", kinds, "-o", "name").OK()
	for line := range strings.Lines(p.Kubectl("get", "rolebindings", "-n", platform.Home, "-o", "name").OK()) {
		if strings.Contains(line, n.Name) {
			objects += line
		}
	}
	return objects
}

// clusterFurnish makes a namespace with objects of the user's own, and returns a
// function that waits until it has just those again.
func clusterFurnish(p *platform.Platform, prefix string) (n *platform.Tenant, waitForAsBefore func()) {
	n = p.Namespace(prefix)
	n.Kubectl("create", "deployment", "own", "--image", p.Image(platform.Node), "--replicas=0").OK()
	n.Kubectl("create", "service", "externalname", "own", "--external-name=own.invalid").OK()
	n.Kubectl("create", "rolebinding", "own", "--clusterrole=view", "--user=someone").OK()
	var before string
	p.Eventually("Kubernetes to fill the namespace", func() error {
		before = clusterObjects(p, n)
		for _, made := range []string{"serviceaccount/default", "configmap/kube-root-ca.crt", "replicaset.apps/own"} {
			if !strings.Contains(before, made) {
				return fmt.Errorf("it has no %s", made)
			}
		}
		return nil
	})
	return n, func() {
		p.Eventually("only the user's objects to be left", func() error {
			if now := clusterObjects(p, n); now != before {
				return fmt.Errorf("there are\n%swant\n%s", now, before)
			}
			return nil
		})
	}
}

// It is dedicated so that no other test's pods compete for the time it measures.
func TestClusterTenantIsGoneSoonAfterItsLabel(t *testing.T) {
	p := suite.Dedicated(t)
	shop, waitForAsBefore := clusterFurnish(p, "shop")
	shop.Onboard()
	paths := clusterDeployAll(p, shop, func(d *platform.Deployment) {
		d.Environment.Poolsize, d.Environment.TerminationGracePeriod = 1, 3600
	})
	routers := p.Operator().Routers(shop)
	clusterKeepCalling(routers, paths...)()

	shop.Offboard()
	left := time.Now()
	for _, router := range routers {
		for _, path := range paths {
			p.Eventually("the route to go", func() error {
				late, reply := time.Since(left), router.Get(path)
				if reply.Status == http.StatusNotFound {
					return nil
				} else if reply.Status != http.StatusOK || late > time.Second {
					t.Fatalf("%v after the label went, %s answered %v", late, path, reply)
				}
				return fmt.Errorf("%s still answers", path)
			})
		}
	}
	lastCall := time.Now()
	shop.WaitForNoWorkloads()
	if took := time.Since(lastCall); took > 15*time.Second {
		t.Errorf("the pods went %v after the last call, want 15s at most", took)
	}
	shop.WaitForNothingHeld()
	waitForAsBefore()
}

func TestClusterTenantsLeaveWhileTenonIsDown(t *testing.T) {
	p := suite.Dedicated(t)
	unlabelled, waitForAsBefore := clusterFurnish(p, "unlabelled")
	unlabelled.Onboard()
	deleted, staying := p.Onboard("deleted"), p.Onboard("staying")
	staying.Deploy("hello", platform.Executor(v1.ExecutorDeploy))
	staying.Deploy("single", clusterOneAtATime)
	clusterDeployAll(p, unlabelled)
	clusterDeployAll(p, deleted)
	instance := staying.WaitForBody("/hello", "hello").Instance()
	staying.WaitForBody("/single", "single")

	p.Stop()
	unlabelled.Offboard()
	unlabelled.Delete(&rbacv1.RoleBinding{}, "tenon-controller") // the sweep must not depend on it
	deleted.DeleteNamespace()
	deleted.WaitForNoNamespace()
	p.Start()

	if got := staying.WaitForBody("/hello", "hello").Instance(); got != instance {
		t.Errorf("instance %s answers, so %s was not adopted", got, instance)
	}
	// No router claims the pooled instance, so it makes way for a new one.
	staying.Expect("/single", "single")
	staying.WaitForInstances(2)
	for _, n := range []*platform.Tenant{unlabelled, deleted} {
		n.WaitForNothingHeld()
		n.WaitForGone(&v1.FissionTenant{}, n.Name)
	}
	waitForAsBefore()
}

func TestClusterUninstallLeavesOnlyTheUsersObjects(t *testing.T) {
	p := suite.Dedicated(t)
	shop, waitForAsBefore := clusterFurnish(p, "shop")
	shop.Onboard()
	paths := clusterDeployAll(p, shop, platform.PoolSize(1))
	p.WriteFiles(map[string]string{"large.js": platform.Probe("large") + "//" + strings.Repeat("x", 300<<10)})
	shop.CLI("fn", "create", "--name", "large", "--env", "node", "--code", "large.js", "--url", "/large").OK()

	p.Operator().Uninstall()
	waitForAsBefore()

	// The CRDs, the user's objects and the uploaded archive are all still there.
	p.Start()
	for _, path := range append(paths, "/large") {
		shop.WaitForBody(path, path[1:])
	}
}
