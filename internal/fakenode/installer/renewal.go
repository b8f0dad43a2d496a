package installer

import (
	"context"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

const renewalRole = "scalesim-token-renewal"

// allowRenewal lets KWOK's account ask for its own tokens, so that a local
// controller outlives the login that started it. It is no part of the manifest,
// which may be upstream's, and a pod gets its tokens from its kubelet.
func (in *install) allowRenewal(ctx context.Context) {
	// The embedded cluster's login never expires.
	if in.record.Dedicated {
		return
	}
	home, account, _ := strings.Cut(in.record.ServiceAccount, "/")
	meta := metav1.ObjectMeta{Namespace: home, Name: renewalRole}
	kind := func(name string) metav1.TypeMeta {
		return metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: name}
	}
	var grant objects
	for _, object := range []any{
		&rbacv1.Role{TypeMeta: kind("Role"), ObjectMeta: meta, Rules: []rbacv1.PolicyRule{{
			APIGroups: []string{""}, Resources: []string{"serviceaccounts/token"}, ResourceNames: []string{account}, Verbs: []string{"create"},
		}}},
		&rbacv1.RoleBinding{
			TypeMeta: kind("RoleBinding"), ObjectMeta: meta,
			RoleRef:  rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: meta.Name},
			Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: home, Name: account}},
		},
	} {
		content, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(object) // These types convert.
		grant = append(grant, &unstructured.Unstructured{Object: content})
	}
	if err := in.ensureAll(ctx, grant, partRenewal); err != nil && ctx.Err() == nil {
		in.warn("The local controller cannot renew its own token, so it stops working within an hour of your login expiring: %v", err)
	}
}
