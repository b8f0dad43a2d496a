# The operator as an audit takes it, with the CRD and webhooks of ../manifests.
apiVersion: v1
kind: ServiceAccount
metadata: {name: widget-operator, namespace: widget-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: widget-operator}
rules:
- {apiGroups: [example.com], resources: [widgets, widgets/status], verbs: [get, list, watch, update]}
- {apiGroups: [apps], resources: [deployments], verbs: [get, list, watch, create, update]}
- {apiGroups: [""], resources: [configmaps], verbs: [create, delete]}
- {apiGroups: [""], resources: [secrets], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: widget-operator}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: widget-operator}
subjects:
- {kind: ServiceAccount, name: widget-operator, namespace: widget-system}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: widget-operator, namespace: widget-system}
spec:
  selector:
    matchLabels: {app: widget-operator}
  template:
    metadata:
      labels: {app: widget-operator}
    spec:
      serviceAccountName: widget-operator
      containers:
      - name: manager
        image: example.com/widget-operator
        args: ["-fault={{ join "," .Values.faults }}", -http-port=8081]
        env: [{name: TODO_FILE, value: /state/todo}]
        ports: [{name: webhooks, containerPort: 9443}]
        readinessProbe: {httpGet: {path: /readyz, port: 8081}}
        resources: {limits: {memory: {{ .Values.memory }}}}
        volumeMounts: [{name: state, mountPath: /state}]
      volumes: [{name: state, emptyDir: {}}]
