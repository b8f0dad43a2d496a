apiVersion: v1
kind: Namespace
metadata:
  name: second-scheduler
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: scheduler, namespace: second-scheduler}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: second-scheduler
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:kube-scheduler"}
subjects:
- {kind: ServiceAccount, name: scheduler, namespace: second-scheduler}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: second-scheduler-volumes
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:volume-scheduler"}
subjects:
- {kind: ServiceAccount, name: scheduler, namespace: second-scheduler}
