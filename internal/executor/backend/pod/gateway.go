package pod

import (
	"net"
	"path"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/tenon-faas/tenon/internal/executor/agent"
	"github.com/tenon-faas/tenon/internal/executor/specialize"
)

// GatewayPort is where routers take what functions send to TENON_URL.
const GatewayPort = 8890

const tokenVolume = "tenon-token"

// connect gives a function's pod its TENON_URL. It is called before the sidecar is added.
func (o *Options) connect(pod *corev1.Pod, sidecar *corev1.Container) {
	main := container(&pod.Spec, pod.Annotations[annotationMain])
	for _, v := range specialize.Gateway("http://127.0.0.1:"+strconv.Itoa(agent.GatewayPort), agent.CodeDir) {
		main.Env = append(main.Env, corev1.EnvVar{Name: v[0], Value: v[1]})
	}
	o.reachRouters(pod, sidecar, agent.Audience)
}

// reachRouters gives the container of a pod's agent their address, and a token.
func (o *Options) reachRouters(pod *corev1.Pod, sidecar *corev1.Container, audience string) {
	token := &corev1.ServiceAccountTokenProjection{Audience: audience, Path: path.Base(agent.TokenFile)}
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: tokenVolume, VolumeSource: corev1.VolumeSource{
		Projected: &corev1.ProjectedVolumeSource{Sources: []corev1.VolumeProjection{{ServiceAccountToken: token}}},
	}})
	sidecar.VolumeMounts = append(sidecar.VolumeMounts, corev1.VolumeMount{
		Name: tokenVolume, MountPath: path.Dir(agent.TokenFile), ReadOnly: true,
	})
	sidecar.Env = append(sidecar.Env, corev1.EnvVar{Name: agent.EnvGateway, Value: net.JoinHostPort(o.Gateway, strconv.Itoa(GatewayPort))})
}

// toGateway lets pods reach the routers' gateway and the control of their canary, whatever else they may not.
func (o *Options) toGateway() networkingv1.NetworkPolicyEgressRule {
	return networkingv1.NetworkPolicyEgressRule{
		To: []networkingv1.NetworkPolicyPeer{{
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: o.Namespace}},
			PodSelector: &metav1.LabelSelector{
				MatchLabels: map[string]string{"app.kubernetes.io/name": "tenon", "app.kubernetes.io/component": "router"},
			},
		}},
		Ports: []networkingv1.NetworkPolicyPort{
			{Protocol: new(corev1.ProtocolTCP), Port: new(intstr.FromInt32(GatewayPort))},
			{Protocol: new(corev1.ProtocolTCP), Port: new(intstr.FromInt32(agent.OpenCanaryPort))},
		},
	}
}
