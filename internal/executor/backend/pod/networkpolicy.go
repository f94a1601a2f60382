package pod

import (
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/tenon-faas/tenon/internal/base/egress"
	"github.com/tenon-faas/tenon/internal/tenant/view"
)

const policyName, narrowedPolicyName = "tenon-functions", "tenon-sandboxes"

// networkPolicy lets only Tenon's controller and routers reach the pods made here.
// Behind walls, those reach only the gateway and what the rules allow.
func (o *Options) networkPolicy(namespace string, rules egress.Rules) *networkingv1.NetworkPolicy {
	p := &networkingv1.NetworkPolicy{
		ObjectMeta: o.meta(namespace, policyName, rolePolicy),
		Spec: networkingv1.NetworkPolicySpec{
			PodSelector: metav1.LabelSelector{
				MatchLabels: map[string]string{view.ManagedByLabel: view.ManagedByTenon},
				MatchExpressions: []metav1.LabelSelectorRequirement{
					{Key: labelRole, Operator: metav1.LabelSelectorOpExists},
					{Key: labelNarrowed, Operator: metav1.LabelSelectorOpDoesNotExist},
				},
			},
			PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeIngress},
			Ingress: []networkingv1.NetworkPolicyIngressRule{{From: []networkingv1.NetworkPolicyPeer{{
				NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: o.Namespace}},
				PodSelector:       &metav1.LabelSelector{MatchLabels: map[string]string{"app.kubernetes.io/name": "tenon"}},
			}}}},
		},
	}
	if o.Walled {
		p.Spec.PolicyTypes = append(p.Spec.PolicyTypes, networkingv1.PolicyTypeEgress)
		p.Spec.Egress = append(egressRules(rules, o.Inside), o.toGateway())
	}
	return p
}

// narrowedPolicy is for the pods that networkPolicy leaves out. Their rules are kept by the routers, as their proxy.
func (o *Options) narrowedPolicy(namespace string) *networkingv1.NetworkPolicy {
	p := o.networkPolicy(namespace, egress.Rules{})
	p.Name = narrowedPolicyName
	p.Spec.PodSelector.MatchExpressions = []metav1.LabelSelectorRequirement{{Key: labelNarrowed, Operator: metav1.LabelSelectorOpExists}}
	return p
}

// egressRules says in a NetworkPolicy's terms what the rules allow. A pod has no
// host, so host:PORT opens nothing.
func egressRules(rules egress.Rules, inside *egress.Inside) (all []networkingv1.NetworkPolicyEgressRule) {
	allow := func(port uint16, peer networkingv1.NetworkPolicyPeer) {
		rule := networkingv1.NetworkPolicyEgressRule{To: []networkingv1.NetworkPolicyPeer{peer}}
		for _, protocol := range []corev1.Protocol{corev1.ProtocolTCP, corev1.ProtocolUDP} {
			if port != 0 {
				rule.Ports = append(rule.Ports, networkingv1.NetworkPolicyPort{
					Protocol: &protocol, Port: new(intstr.FromInt32(int32(port))),
				})
			}
		}
		all = append(all, rule)
	}
	if rules.AllowsDNS() {
		allow(53, networkingv1.NetworkPolicyPeer{
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: metav1.NamespaceSystem}},
		})
	}
	for _, space := range inside.PublicSpaces() {
		block := &networkingv1.IPBlock{CIDR: space.Within.String()}
		for _, prefix := range space.Except {
			block.Except = append(block.Except, prefix.String())
		}
		if rules.Public {
			allow(0, networkingv1.NetworkPolicyPeer{IPBlock: block})
		}
	}
	for _, r := range rules.Ranges {
		allow(r.Port, networkingv1.NetworkPolicyPeer{IPBlock: &networkingv1.IPBlock{CIDR: r.Prefix.String()}})
	}
	return all
}
