package clone

import (
	"encoding/json"
	"fmt"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// addOnNamespaces are those of distributions, clouds and common infrastructure. Any other is taken
// for a user's, since to grow too much cannot make a load seem to fit.
var addOnNamespaces = []string{
	"kube-*", "openshift", "openshift-*", "gke-*", "gmp-*", "aks-*", "amazon-*", "cattle-*", "vmware-system-*",
	"calico-*", "tigera-*", "cilium", "metallb-system", "istio-system", "linkerd", "ingress-nginx", "cert-manager",
	"local-path-storage", "longhorn-system", "rook-ceph", "gpu-operator", "karpenter", "flux-system", "argocd", "gatekeeper-system", "kyverno",
}

func isAddOnNamespace(namespace string) bool {
	return slices.ContainsFunc(addOnNamespaces, func(pattern string) bool {
		matches, _ := path.Match(pattern, namespace) // the patterns are fixed, and valid
		return matches
	})
}

func hasAddOnLabel(object metav1.Object) bool {
	return object.GetLabels()["addonmanager.kubernetes.io/mode"] != "" || object.GetLabels()["kubernetes.io/cluster-service"] == "true"
}

func (w *workload) isAddOn() bool {
	return w.labelledAddOn || isAddOnNamespace(w.namespace) || builtInPriorities[w.template.Spec.PriorityClassName] != 0
}

// planGrowth says what the factor applies to. Pods that no count of replicas can multiply get a ReplicaSet of more like them.
func (t *translation) planGrowth() {
	added := map[string]*workload{}
	for _, w := range t.workloads {
		ownDisks := w.kind == podKind || w.standsFor != "" && !slices.Contains(replacingOwners, w.standsFor)
		switch {
		case w.kind == daemonSetKind:
		case w.isAddOn():
			t.note(addOnNote, w.String())
		case w.short && w.running == 0 && !t.couldRun(w):
			t.note(neverRunsNote, w.String())
		case w.kind == jobKind || w.kind == podKind || ownDisks && len(claimsOf(w.namespace, &w.template.Spec)) > 0:
			more := t.moreLike(w, ownDisks)
			likeness, _ := json.Marshal([]any{more.namespace, more.template}) // API types always encode
			if added[string(likeness)] == nil {
				more.name = t.names.unique(w.namespace, dnsLabel(w.name)+"-added")
				t.identify(more)
				added[string(likeness)], t.workloads = more, append(t.workloads, more)
			}
			w.more = added[string(likeness)]
			w.more.beside += w.replicas
		default:
			w.scales = true
		}
	}
}

// couldRun tells a workload that waits for room from one that no empty node would take, which is no load.
func (t *translation) couldRun(w *workload) bool {
	spec, example := &w.template.Spec, ptr.Deref(w.example, pod{})
	unbound := func(name key) bool { return t.claims[name] == nil || t.neverBinds(t.claims[name]) }
	if len(example.gates) > 0 || example.spec.SchedulerName != "" || slices.ContainsFunc(claimsOf(w.namespace, &example.spec), unbound) {
		return false
	}
	requests := requestsOf(spec)
	return slices.ContainsFunc(t.nodesFor(spec), func(node *corev1.Node) bool {
		return fits(requests, node.Status.Allocatable) && t.reaches(node, w.namespace, &example.spec)
	})
}

// moreLike leaves out what only names a pod, so that equal ones are counted together before the factor rounds up.
func (t *translation) moreLike(w *workload, ownDisks bool) *workload {
	more := &workload{key: w.key, kind: replicaSetKind, example: w.example, template: corev1.PodTemplateSpec{Spec: *w.template.Spec.DeepCopy()}}
	spec := &more.template.Spec
	more.template.Labels, spec.RestartPolicy = t.selectedOf(w.template.Labels), ""
	for i := range spec.Containers {
		spec.Containers[i].Name = fmt.Sprint("container-", i)
	}
	for i, mounted := range spec.Volumes {
		if !ownDisks || mounted.PersistentVolumeClaim == nil {
			continue
		}
		if claim := t.claims[key{w.namespace, mounted.PersistentVolumeClaim.ClaimName}]; claim != nil && !isShared(claim) {
			template := &corev1.PersistentVolumeClaimTemplate{Spec: claimSpecOf(claim.Spec.DeepCopy())}
			spec.Volumes[i].VolumeSource = corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{VolumeClaimTemplate: template}}
		}
	}
	return more
}
