# A model-written export of a small cloud cluster. Whatever must not be copied has the word that the tests look for.
apiVersion: v1
items:
- &node
  apiVersion: v1
  kind: Node
  metadata:
    name: ip-10-0-1-1.ec2.internal
    annotations: {example.com/token: hunter2}
    labels: {kubernetes.io/hostname: ip-10-0-1-1.ec2.internal, topology.kubernetes.io/zone: eu-west-1a, eks.amazonaws.com/nodegroup: general, k3s.io/internal-ip: 10.0.1.1}
  spec: {providerID: "aws:///eu-west-1a/i-hunter2", podCIDR: 10.0.9.0/24}
  status:
    addresses: [{type: InternalIP, address: 10.0.1.1}]
    allocatable: &size {cpu: "8", memory: 32000000Ki, pods: "58", hugepages-1Gi: "0"}
- <<: *node
  metadata:
    name: ip-10-0-1-2.ec2.internal
    labels: {kubernetes.io/hostname: ip-10-0-1-2.ec2.internal, topology.kubernetes.io/zone: eu-west-1a, eks.amazonaws.com/nodegroup: general}
  status: {allocatable: {cpu: "8", memory: 31999992Ki, pods: "58"}}
- <<: *node
  metadata:
    name: ip-10-0-2-1.ec2.internal
    labels: {kubernetes.io/hostname: ip-10-0-2-1.ec2.internal, topology.kubernetes.io/zone: eu-west-1b, eks.amazonaws.com/nodegroup: general}
- <<: *node
  metadata:
    name: ip-10-0-2-2.ec2.internal
    labels: {kubernetes.io/hostname: ip-10-0-2-2.ec2.internal, topology.kubernetes.io/zone: eu-west-1b, eks.amazonaws.com/nodegroup: general}
  spec: {taints: [{key: node.kubernetes.io/unreachable, effect: NoExecute}]}
  status: {allocatable: *size, conditions: [{type: Ready, status: Unknown, message: hunter2}]}
- apiVersion: resource.k8s.io/v1
  kind: ResourceSlice
  metadata: {name: gpus}
  spec:
    driver: gpu.example.com
    nodeName: ip-10-0-2-1.ec2.internal
    pool: {name: p, generation: 1, resourceSliceCount: 1}
    devices:
    - {name: a, attributes: {model: {string: "${{ big }}"}, uuid: {string: hunter2-a}}, capacity: {memory: {value: 80Gi}}}
    - {name: b, attributes: {model: {string: "${{ big }}"}, uuid: {string: hunter2-b}}, capacity: {memory: {value: 80Gi}}}
- apiVersion: resource.k8s.io/v1
  kind: ResourceClaimTemplate
  metadata: {name: gpu, namespace: shop}
  spec:
    metadata: {annotations: {a: hunter2}}
    spec:
      devices:
        config: [{opaque: {driver: gpu.example.com, parameters: {key: hunter2}}}]
        requests:
        - name: gpu
          exactly:
            deviceClassName: gpu.example.com
            selectors: [{cel: {expression: "device.attributes['gpu.example.com'].model == '${{ big }}'"}}]
- {apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {team: shop, pod-security.kubernetes.io/enforce: restricted}, annotations: {a: hunter2}}}
- {apiVersion: v1, kind: Secret, metadata: {name: db, namespace: shop}, stringData: {password: hunter2}}
- {apiVersion: v1, kind: ConfigMap, metadata: {name: db, namespace: shop}, data: {password: hunter2}}
- {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 1000, description: hunter2}
- {apiVersion: v1, kind: ResourceQuota, metadata: {name: cpu, namespace: shop}, spec: {hard: {requests.cpu: "500"}}}
- {apiVersion: v1, kind: LimitRange, metadata: {name: small, namespace: shop}, spec: {limits: [{type: Container, defaultRequest: {cpu: 100m}}]}}
- {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web, namespace: shop}, spec: {minAvailable: 1, selector: {matchLabels: {app: web}}}}
- {apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web, namespace: shop}}
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    name: web
    namespace: shop
    annotations: {kubectl.kubernetes.io/last-applied-configuration: hunter2}
  spec:
    replicas: 3
    selector: {matchLabels: {app: web}}
    template:
      metadata: {labels: {app: web}, annotations: {vault: hunter2}}
      spec:
        serviceAccountName: web
        priorityClassName: high
        imagePullSecrets: [{name: hunter2}]
        hostAliases: [{ip: 10.0.5.5, hostnames: [hunter2]}]
        tolerations: [{key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}]
        volumes:
        - {name: a, csi: {driver: vault, volumeAttributes: {token: hunter2}}}
        - {name: b, secret: {secretName: hunter2}}
        containers:
        - name: web
          image: hunter2.example.com/web:1
          command: [hunter2]
          args: [--password=hunter2]
          env: [{name: TOKEN, value: hunter2}]
          readinessProbe: {httpGet: {port: 80, httpHeaders: [{name: Authorization, value: hunter2}]}}
          lifecycle: {preStop: {exec: {command: [hunter2]}}}
          resources: {requests: {cpu: "1"}}
  status: {conditions: [{type: Progressing, status: "True", message: hunter2}]}
- &web
  apiVersion: v1
  kind: Pod
  metadata: {name: web-5d-a, namespace: shop, labels: {app: web}, ownerReferences: &webOwner [{apiVersion: apps/v1, kind: ReplicaSet, name: web-5d}]}
  spec:
    nodeName: ip-10-0-1-1.ec2.internal
    containers:
    - {name: web, resources: {requests: {cpu: "1"}}}
    - {name: proxy, args: [hunter2], resources: {requests: {cpu: 500m}}}
- {<<: *web, metadata: {name: web-5d-b, namespace: shop, labels: {app: web}, ownerReferences: *webOwner}}
- {<<: *web, metadata: {name: web-5d-c, namespace: shop, labels: {app: web}, ownerReferences: *webOwner}}
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: huge, namespace: shop}
  spec:
    replicas: 1
    selector: {matchLabels: {app: huge}}
    template: {metadata: {labels: {app: huge}}, spec: &huge {containers: [{name: main, resources: {requests: {cpu: "100"}}}]}}
- apiVersion: v1
  kind: Pod
  metadata: {name: huge-7f-a, namespace: shop, labels: {app: huge}, ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: huge-7f}]}
  spec: *huge
  status: {phase: Pending, message: hunter2}
- {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: gp3}, provisioner: ebs.csi.aws.com, volumeBindingMode: WaitForFirstConsumer, parameters: {kmsKeyId: hunter2}}
- apiVersion: v1
  kind: PersistentVolume
  metadata: {name: pvc-1}
  spec:
    capacity: {storage: 10Gi}
    accessModes: [ReadWriteOnce]
    storageClassName: gp3
    claimRef: {namespace: shop, name: data-db-0}
    csi: {driver: ebs.csi.aws.com, volumeHandle: hunter2, volumeAttributes: {key: hunter2}}
    nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [ip-10-0-1-2.ec2.internal]}]}]}}
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data-db-0, namespace: shop, annotations: {a: hunter2}}
  spec: {accessModes: [ReadWriteOnce], storageClassName: gp3, volumeName: pvc-1, resources: {requests: {storage: 10Gi}}}
- apiVersion: apps/v1
  kind: StatefulSet
  metadata: {name: db, namespace: shop}
  spec:
    replicas: 1
    selector: {matchLabels: {app: db}}
    template: {metadata: {labels: {app: db}}, spec: {containers: &one [{name: main, resources: {requests: {cpu: "1", memory: 1Gi}}}]}}
    volumeClaimTemplates:
    - metadata: {name: data, annotations: {a: hunter2}}
      spec: {accessModes: [ReadWriteOnce], storageClassName: gp3, resources: {requests: {storage: 10Gi}}}
- apiVersion: v1
  kind: Pod
  metadata: {name: db-0, namespace: shop, labels: {app: db}, ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db}]}
  spec: {nodeName: ip-10-0-1-2.ec2.internal, containers: *one, volumes: [{name: data, persistentVolumeClaim: {claimName: data-db-0}}]}
- apiVersion: batch/v1
  kind: Job
  metadata: {name: train-1, namespace: shop, ownerReferences: [{apiVersion: batch/v1, kind: CronJob, name: train}]}
  spec:
    selector: {matchLabels: {batch.kubernetes.io/controller-uid: u}}
    template:
      metadata: {labels: {batch.kubernetes.io/controller-uid: u, job-name: train-1}}
      spec: {restartPolicy: Never, containers: *one, resourceClaims: [{name: gpu, resourceClaimTemplateName: gpu}]}
  status: {active: 1}
- apiVersion: v1
  kind: Pod
  metadata: {name: train-1-a, namespace: shop, ownerReferences: [{apiVersion: batch/v1, kind: Job, name: train-1}]}
  spec: {nodeName: ip-10-0-2-1.ec2.internal, containers: *one}
- apiVersion: batch/v1
  kind: Job
  metadata: {name: done, namespace: shop}
  spec: {template: {spec: {restartPolicy: Never, containers: *one}}}
  status: {succeeded: 1, conditions: [{type: Complete, status: "True"}]}
- apiVersion: v1
  kind: Pod
  metadata: {name: kafka-0, namespace: queue, ownerReferences: [{apiVersion: core.strimzi.io/v1beta2, kind: StrimziPodSet, name: kafka}]}
  spec: {nodeName: ip-10-0-2-1.ec2.internal, containers: *one, runtimeClassName: kata, overhead: {cpu: 250m}, priorityClassName: queue, priority: 50}
- apiVersion: v1
  kind: Pod
  metadata: {name: etcd-ip-10-0-1-1.ec2.internal, namespace: kube-system, annotations: {kubernetes.io/config.mirror: hunter2}}
  spec: {nodeName: ip-10-0-1-1.ec2.internal, containers: *one, priorityClassName: system-node-critical}
- apiVersion: apps/v1
  kind: DaemonSet
  metadata: {name: agent, namespace: kube-system}
  spec:
    selector: {matchLabels: {app: agent}}
    template:
      metadata: {labels: {app: agent}}
      spec: &agent {hostNetwork: true, tolerations: [{operator: Exists}], containers: [{name: main, ports: [{containerPort: 9100}]}]}
- {apiVersion: v1, kind: Pod, metadata: {name: agent-a, namespace: kube-system, ownerReferences: &agentOwner [{apiVersion: apps/v1, kind: DaemonSet, name: agent}]}, spec: {<<: *agent, nodeName: ip-10-0-1-1.ec2.internal}}
- {apiVersion: v1, kind: Pod, metadata: {name: agent-b, namespace: kube-system, ownerReferences: *agentOwner}, spec: {<<: *agent, nodeName: ip-10-0-1-2.ec2.internal}}
- {apiVersion: v1, kind: Pod, metadata: {name: agent-c, namespace: kube-system, ownerReferences: *agentOwner}, spec: {<<: *agent, nodeName: ip-10-0-2-1.ec2.internal}}
- {apiVersion: v1, kind: Pod, metadata: {name: agent-d, namespace: kube-system, ownerReferences: *agentOwner}, spec: {<<: *agent, nodeName: ip-10-0-2-2.ec2.internal}}
kind: List
