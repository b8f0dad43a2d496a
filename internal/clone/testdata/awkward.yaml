# A model-written export whose pods no scheduler would put where they are. It survives the loss of zone a, and not that of b.
apiVersion: v1
kind: List
items:
- &node
  apiVersion: v1
  kind: Node
  metadata: {name: a1.internal, labels: {kubernetes.io/hostname: a1, topology.kubernetes.io/zone: a}}
  status: {allocatable: {cpu: "4", memory: 8Gi, pods: "110"}, fieldOfALaterRelease: true}
- {<<: *node, metadata: {name: b1.internal, labels: {kubernetes.io/hostname: b1, topology.kubernetes.io/zone: b}}, status: {allocatable: {cpu: "16"}}}
- {<<: *node, metadata: {name: tainted}, spec: {taints: [{key: node.kubernetes.io/lifecycle, value: spot, effect: NoSchedule}]}, status: {allocatable: {cpu: "64"}}}
- {<<: *node, metadata: {name: shrunk}, spec: {unschedulable: true}, status: {allocatable: {cpu: "1"}}}
- {apiVersion: storage.k8s.io/v1, kind: CSINode, metadata: {name: b1.internal}, spec: {drivers: [{name: disk.example.com, nodeID: i, allocatable: {count: 3}}]}}
- {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: disk}, provisioner: disk.example.com, volumeBindingMode: WaitForFirstConsumer}
- apiVersion: v1
  kind: PersistentVolume
  metadata: {name: pv}
  spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], storageClassName: disk, claimRef: {name: data-db-0}, csi: {driver: disk.example.com, volumeHandle: h}}
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data-db-0}
  spec: {accessModes: [ReadWriteOnce], storageClassName: disk, volumeName: pv, resources: {requests: {storage: 1Gi}}}
# Two Deployments with one selector, of which the first is stuck in a rollout.
- &deployment
  apiVersion: apps/v1
  kind: Deployment
  metadata: {name: web}
  spec:
    replicas: 2
    selector: {matchLabels: {app: web}}
    template: {metadata: {labels: {app: web}}, spec: &huge {containers: [{name: main, resources: {requests: {cpu: "100"}}}]}}
- {<<: *deployment, metadata: {name: twin}}
- &pod
  apiVersion: v1
  kind: Pod
  metadata: {name: web-old-a, labels: &old {app: web, pod-template-hash: old}, ownerReferences: &web [{apiVersion: apps/v1, kind: ReplicaSet, name: web-old}]}
  spec: &small
    nodeName: a1.internal
    containers: &one [{name: main, resources: {requests: {cpu: "1", memory: 100m}}}]
    topologySpreadConstraints:
    - topologyKey: kubernetes.io/hostname
      maxSkew: 9
      whenUnsatisfiable: ScheduleAnyway
      matchLabelKeys: [pod-template-hash]
      labelSelector: {matchExpressions: [{key: pod-template-hash, operator: In, values: [old]}]}
- {<<: *pod, metadata: {name: web-old-b, labels: *old, ownerReferences: *web}}
- {<<: *pod, metadata: {name: web-new-a, labels: {app: web, pod-template-hash: new}, ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-new}]}, spec: *huge}
- {<<: *pod, metadata: {name: twin-old-a, labels: *old, ownerReferences: &twin [{apiVersion: apps/v1, kind: ReplicaSet, name: twin-old}]}, spec: {<<: *small, nodeName: shrunk}}
- {<<: *pod, metadata: {name: twin-old-b, labels: *old, ownerReferences: *twin}, spec: {<<: *small, nodeName: shrunk}}
- apiVersion: apps/v1
  kind: StatefulSet
  metadata: {name: db}
  spec:
    replicas: 1
    selector: {matchLabels: {app: db}}
    template: {metadata: {labels: {app: db}}, spec: {nodeSelector: {topology.kubernetes.io/zone: b}, containers: *one}}
    volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], storageClassName: disk, resources: {requests: {storage: 1Gi}}}}]
- {<<: *pod, metadata: {name: db-0, ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db}]}, spec: {nodeName: b1.internal, containers: *one}}
- {<<: *pod, metadata: {name: bare}, spec: {nodeName: tainted, containers: *one}}
# It has a pod on a node that it does not tolerate, and none on two that it does.
- apiVersion: apps/v1
  kind: DaemonSet
  metadata: {name: log}
  spec: {selector: {matchLabels: {app: log}}, template: {metadata: {labels: {app: log}}, spec: {containers: *one}}}
- {<<: *pod, metadata: {name: log-a, ownerReferences: &log [{apiVersion: apps/v1, kind: DaemonSet, name: log}]}, spec: {nodeName: tainted, containers: *one}}
- {<<: *pod, metadata: {name: log-b, ownerReferences: *log}, spec: {nodeName: b1.internal, containers: *one}}
