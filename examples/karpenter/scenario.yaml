# Start this with run.sh, which builds Karpenter and sets the first two parameters.
apiVersion: scalesim/v1
kind: Scenario
metadata:
  name: karpenter
  description: Karpenter grows a cluster from no nodes, consolidates it, and empties it.
params:
  karpenter: kwok   # its binary
  source: karpenter # its source tree
  nodes: 8          # that the pods need at first; then they need a quarter
  policy: WhenEmptyOrUnderutilized
cluster: {nodeStartDelay: 2s}
nodes: []
processes:
- name: karpenter
  binary: ${{ params.karpenter }}
  manifests:
  - ${{ params.source }}/kwok/apis/crds
  - chart: ${{ params.source }}/kwok/charts
    namespace: karpenter
    # The chart has no default for these.
    set: {controller.image.repository: example.com/karpenter, settings.featureGates.staticCapacity: false, settings.featureGates.capacityBuffer: false}
  metrics: {names: [karpenter_scheduler_scheduling_duration_seconds]}
steps:
- name: pool
  apply:
    objects:
    - {apiVersion: karpenter.kwok.sh/v1alpha1, kind: KWOKNodeClass, metadata: {name: default}}
    - apiVersion: karpenter.sh/v1
      kind: NodePool
      metadata: {name: default}
      spec:
        template:
          spec:
            nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}
            requirements:
            - {key: kubernetes.io/os, operator: In, values: [linux]}
            - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
            - {key: karpenter.kwok.sh/instance-cpu, operator: In, values: ["16"]} # room for 15 pods
        disruption:
          consolidationPolicy: ${{ params.policy }}
          consolidateAfter: 5s
          budgets: [{nodes: 100%}]
- name: grow
  apply:
    object:
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: web}
      spec:
        replicas: ${{ params.nodes * 15 }}
        selector: {matchLabels: {app: web}}
        template:
          metadata: {labels: {app: web}}
          spec: {containers: [{name: main, image: "example.com/web:1", resources: {requests: {cpu: 1}}}]}
  limits:
    peakNodes: ${{ params.nodes }}
    podReady.p99: 1m
    metric.karpenter.karpenter_scheduler_scheduling_duration_seconds.p99: 10s
# A ReplicaSet shrinks evenly over its nodes, so every node is left with a few pods.
- {name: shrink, scale: {target: grow, factor: 0.25}}
# Karpenter looks every 10 s, and checks a decision again after 15 s.
- {name: consolidate, wait: {nodesStableFor: 45s}, limits: {duration: 5m}}
- name: packed
  hold: {duration: 2s}
  limits:
    peakNodes: ${{ (params.nodes + 3) / 4 }}
- {name: remove, delete: {target: grow}}
- {name: empty, timeout: 3m, wait: {apiVersion: v1, kind: Node, count: 0}}
