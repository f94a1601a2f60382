package pod

import (
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenon-faas/tenon/internal/executor/agent"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// useProxy has a finished pod's HTTP and HTTPS go through the routers, if names or credentials call for that.
func (o *Options) useProxy(pod *corev1.Pod, info tenant.Info) {
	narrowed := isNarrowed(pod)
	if !info.UsesNames() && !narrowed || pod.Labels[labelRole] == roleVolume {
		return
	}
	direct := []string{"localhost", "127.0.0.1", "::1"}
	if !narrowed {
		direct = append(direct, reachedDirectly(info)...)
	}
	url := "http://127.0.0.1:" + strconv.Itoa(agent.GatewayPort)
	variables := []corev1.EnvVar{{Name: "NODE_USE_ENV_PROXY", Value: "1"}}
	for _, v := range [][2]string{{"HTTP_PROXY", url}, {"HTTPS_PROXY", url}, {"NO_PROXY", strings.Join(direct, ",")}} {
		variables = append(variables, corev1.EnvVar{Name: v[0], Value: v[1]}, corev1.EnvVar{Name: strings.ToLower(v[0]), Value: v[1]})
	}
	for i := range pod.Spec.Containers {
		c := &pod.Spec.Containers[i]
		for _, v := range variables {
			if c.Name != agentName && !slices.ContainsFunc(c.Env, func(own corev1.EnvVar) bool { return own.Name == v.Name }) {
				c.Env = append(c.Env, v)
			}
		}
	}
	if pod.Labels[labelRole] == roleBuild {
		o.reachRouters(pod, container(&pod.Spec, builderName), agent.BuildAudience)
	}
}

// reachedDirectly returns the ranges that the tenant's rules open, and the domains of Services, which the routers would refuse.
// The domains are left out if a Service has a credential, since only the proxy adds that.
func reachedDirectly(info tenant.Info) (places []string) {
	for _, r := range info.Egress.Ranges {
		if !r.Prefix.IsSingleIP() {
			places = append(places, r.Prefix.String())
		}
	}
	if info.Egress.AllowsDNS() && !info.HasCredentialForService() {
		places = append(places, ".svc", ".cluster.local")
	}
	return places
}
