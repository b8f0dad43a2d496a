apiVersion: v1
kind: ServiceAccount
metadata:
  name: scalesim-kwok
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: scalesim-kwok
rules:
- apiGroups: [""]
  resources: [nodes, persistentvolumeclaims]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [pods]
  verbs: [get, list, watch, patch, delete]
- apiGroups: [""]
  resources: [nodes/status, pods/status]
  verbs: [patch, update]
- apiGroups: [""]
  resources: [persistentvolumes]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [""]
  resources: [events]
  verbs: [create, patch]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, list, watch, create, update]
- apiGroups: [kwok.x-k8s.io]
  resources: [stages]
  verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: scalesim-kwok
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: scalesim-kwok
subjects:
- kind: ServiceAccount
  name: scalesim-kwok
  namespace: kube-system
---
# One account stands in for every kubelet. Queued as a single client, its lease
# renewals would wait behind the load under test and nodes would flap.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: scalesim-kwok
spec:
  matchingPrecedence: 1000
  priorityLevelConfiguration:
    name: exempt
  rules:
  - subjects:
    - kind: ServiceAccount
      serviceAccount:
        name: scalesim-kwok
        namespace: kube-system
    resourceRules:
    - apiGroups: ["*"]
      resources: ["*"]
      verbs: ["*"]
      namespaces: ["*"]
      clusterScope: true
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: scalesim-kwok
  namespace: kube-system
data:
  # A restarted pod has a new identity and must wait out the old one's leases:
  # 30 s and one renewal interval fit in the default grace period of 40 or 50 s.
  # Without nodePort or serverAddress, KWOK opens no port.
  kwok.yaml: |
    apiVersion: config.kwok.x-k8s.io/v1alpha1
    kind: KwokConfiguration
    options:
      enableCRDs: [Stage]
      manageNodesWithAnnotationSelector: kwok.x-k8s.io/node=fake
      cidr: 100.64.0.0/10
      nodeLeaseDurationSeconds: 30
      nodeLeaseParallelism: 16
      nodePlayStageParallelism: 8
      podPlayStageParallelism: 32
      podsOnNodeSyncParallelism: 4
      enablePodsOnNodeSyncListPager: false
      enablePodsOnNodeSyncStreamWatch: false
---
# KWOK's pod waits for room and evicts nobody. Without a class it would get the
# cluster's default one, which may preempt.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: scalesim-kwok
value: 0
preemptionPolicy: Never
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: scalesim-kwok
  namespace: kube-system
spec:
  replicas: 1
  # Two controllers must never drive the same nodes.
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app.kubernetes.io/name: scalesim-kwok
  template:
    metadata:
      labels:
        app.kubernetes.io/name: scalesim-kwok
    spec:
      serviceAccountName: scalesim-kwok
      priorityClassName: scalesim-kwok
      # On a fake node this pod would show as Running and run nothing.
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - {key: type, operator: NotIn, values: [kwok]}
              - {key: scalesim/node, operator: DoesNotExist}
      tolerations:
      - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
      containers:
      - name: kwok
        image: registry.k8s.io/kwok/kwok:v0.8.0
        args:
        - --config=/etc/kwok/kwok.yaml
        resources:
          requests:
            cpu: 100m
            memory: 128Mi
        # The image names no user, and would run as root.
        securityContext:
          runAsNonRoot: true
          runAsUser: 65532
          runAsGroup: 65532
          seccompProfile:
            type: RuntimeDefault
          allowPrivilegeEscalation: false
          capabilities:
            drop: [ALL]
        volumeMounts:
        - name: config
          mountPath: /etc/kwok
          readOnly: true
      volumes:
      - name: config
        configMap:
          name: scalesim-kwok
