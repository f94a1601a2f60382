package pod

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/tenon-faas/tenon/internal/base/egress"
	"github.com/tenon-faas/tenon/internal/executor/agent"
	"github.com/tenon-faas/tenon/internal/executor/backend"
	"github.com/tenon-faas/tenon/internal/tenant"
)

func narrowedPod() *corev1.Pod {
	return must(testOptions().sandboxPod("p", backend.SandboxSpec{Load: backend.Load{Environment: environment("")}, Egress: &egress.Rules{}}))
}

// proxyVariables returns those that the code in a pod gets.
func proxyVariables(pod *corev1.Pod, rules string, credentials ...tenant.Credential) map[string]string {
	var info tenant.Info
	info.Egress, info.Credentials = must(egress.Parse(rules)), credentials
	testOptions().useProxy(pod, info)
	variables := map[string]string{}
	for _, v := range pod.Spec.Containers[0].Env {
		variables[v.Name] = v.Value
	}
	return variables
}

func TestWhatGoesPastTheProxy(t *testing.T) {
	const local, rules = "localhost,127.0.0.1,::1", "api.example.com, 10.0.0.0/8, 192.168.0.1/32"
	function := func() *corev1.Pod { return poolPod(environment("")) }
	service := tenant.Credential{Host: "api.billing.svc.cluster.local"}
	equal(t, "the proxy with no names", proxyVariables(function(), "public")["HTTPS_PROXY"], "")
	equal(t, "with only names", proxyVariables(function(), "api.example.com")["NO_PROXY"], local)
	equal(t, "with ranges", proxyVariables(function(), rules)["NO_PROXY"], local+",10.0.0.0/8,.svc,.cluster.local")
	equal(t, "with a Service's credential", proxyVariables(function(), rules, service)["NO_PROXY"], local+",10.0.0.0/8")
	equal(t, "in a sandbox that asks for less", proxyVariables(narrowedPod(), rules)["NO_PROXY"], local)
}

func TestOnlyASandboxLeavesItsTenantsPolicy(t *testing.T) {
	o, env := testOptions(), environment("")
	env.Labels = map[string]string{labelNarrowed: ""}
	for want, pod := range map[string]*corev1.Pod{policyName: poolPod(env), narrowedPolicyName: narrowedPod()} {
		var got []string
		for _, p := range []*networkingv1.NetworkPolicy{o.networkPolicy("shop", egress.Rules{}), o.narrowedPolicy("shop")} {
			if must(metav1.LabelSelectorAsSelector(&p.Spec.PodSelector)).Matches(labels.Set(pod.Labels)) {
				got = append(got, p.Name)
			}
		}
		equal(t, "the pod's policies", got, []string{want})
	}
}

func TestNodesFetchGoesThroughTheProxy(t *testing.T) {
	// The router plays the host too, and answers with what it was asked to dial.
	router := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn, buffered, err := http.NewResponseController(w).Hijack()
		must(0, err)
		defer conn.Close()
		must(io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\n\r\n"))
		must(http.ReadRequest(buffered.Reader))
		must(io.WriteString(conn, "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n"+r.Header.Get(agent.HeaderDial)))
	}))
	defer router.Close()
	proxy := agent.Proxy{Router: router.Listener.Addr().String(), Function: func() string { return "greet" }}
	sidecar := httptest.NewServer(proxy.Before(http.NotFoundHandler()))
	defer sidecar.Close()
	inPod := net.JoinHostPort("127.0.0.1", strconv.Itoa(agent.GatewayPort))
	for _, node := range []string{"node22", "node24"} {
		t.Run(node, func(t *testing.T) {
			if _, err := exec.LookPath(node); err != nil {
				t.Skip("it is not installed; run make ci-tools")
			}
			cmd := exec.CommandContext(t.Context(), node, "-e", `fetch('http://api.invalid/').then((r) => r.text()).then(console.log)`)
			for name, value := range proxyVariables(poolPod(environment("")), "api.invalid") {
				cmd.Env = append(cmd.Env, name+"="+strings.Replace(value, inPod, sidecar.Listener.Addr().String(), 1))
			}
			equal(t, "what was dialled", string(must(cmd.Output())), "api.invalid:80\n")
		})
	}
}
