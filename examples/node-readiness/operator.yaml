apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: noderules.example.com}
spec:
  group: example.com
  names: {kind: NodeRule, plural: noderules}
  scope: Cluster
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            required: [condition, taint]
            properties:
              condition: {type: string}
              taint: {type: string}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: node-rules, namespace: node-rules}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: node-rules}
rules:
- {apiGroups: [example.com], resources: [noderules], verbs: [list, watch]}
- {apiGroups: [""], resources: [nodes], verbs: [list, watch, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: node-rules}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: node-rules}
subjects:
- {kind: ServiceAccount, name: node-rules, namespace: node-rules}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: node-rules, namespace: node-rules}
spec:
  selector:
    matchLabels: {app: node-rules}
  template:
    metadata:
      labels: {app: node-rules}
    spec:
      serviceAccountName: node-rules
      containers:
      - name: manager
        image: example.com/node-rules
        args: [-node-rules, -http-port=18081]
        readinessProbe:
          httpGet: {path: /readyz, port: 18081}
