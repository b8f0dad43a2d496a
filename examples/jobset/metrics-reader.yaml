# JobSet serves its metrics only to those whom RBAC allows, and scalesim asks
# as the operator's own account.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: jobset-reads-own-metrics
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: jobset-metrics-reader}
subjects:
- {kind: ServiceAccount, name: jobset-controller-manager, namespace: jobset-system}
