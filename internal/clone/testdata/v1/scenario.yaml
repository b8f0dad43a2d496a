# A copy of a cluster, made by `scalesim clone`. It is an ordinary scenario: edit it as you like.
# - nodes that were cordoned or not Ready are cordoned, and hold only daemons
# - replicas stay as the HorizontalPodAutoscalers had set them, and factor knows nothing of their bounds
# - the default scheduler stands in for: packer
# - the pods of these are stand-ins, which are replaced when lost and which factor leaves alone: StrimziPodSet.core.strimzi.io queue/kafka
# - these lacked pods, and are expected to lack the same number: shop/huge
# - these static pods became DaemonSets: etcd
# - these were not found, and are made up from what their pods show: PriorityClass queue, RuntimeClass kata
apiVersion: scalesim/v1
kind: Scenario
metadata: {name: clone}
params:
  # Multiplies the replicas of the workloads that have the label clone.scalesim/scale.
  factor: 1.0
  # A node label, such as topology.kubernetes.io/zone, of which one domain fails.
  lose: ""
  # Its value there. By default the zone that had most pods; for another label, one is drawn.
  domain: "${{ params.lose == 'topology.kubernetes.io/zone' ? 'eu-west-1a' : '' }}"
cluster:
  # A real cluster takes about 50s to notice a dead node, and leaves its pods there for 5m more.
  nodeGracePeriod: "${{ params.lose == '' ? '10m' : '12s' }}"
  defaultToleration: 2s
  # Otherwise it takes minutes until a quota stops counting a dead node's pods, and their controller tries again.
  flags:
    kube-controller-manager: "${{ params.lose == '' ? {} : {'resource-quota-sync-period': '5s', 'min-resync-period': '10s'} }}"
nodes:
- name: general-eu-west-1a
  count: 2
  resources: {cpu: "8", memory: 31999992Ki, pods: "58"}
  labels:
    eks.amazonaws.com/nodegroup: general
    topology.kubernetes.io/zone: eu-west-1a
- name: general-eu-west-1b
  count: 1
  resources: {cpu: "8", memory: 31250Mi, pods: "58"}
  labels:
    eks.amazonaws.com/nodegroup: general
    topology.kubernetes.io/zone: eu-west-1b
  devices:
  - driver: gpu.example.com
    count: 2
    attributes: {model: '$${{ big }}'}
    capacity: {memory: 80Gi}
- name: general-eu-west-1b-2
  count: 1
  resources: {cpu: "8", memory: 31250Mi, pods: "58"}
  labels:
    clone.scalesim/cordoned: empty
    eks.amazonaws.com/nodegroup: general
    topology.kubernetes.io/zone: eu-west-1b
steps:
- {name: setup, apply: {file: setup.yaml}}
- {name: cordon-empty, cordon: {labels: {clone.scalesim/cordoned: empty}}}
- {name: daemons, wait: settled, apply: {file: daemons.yaml}}
# Pods get their places in turn: those that are hardest to place first.
- {name: workloads-1, wait: settled, apply: {file: workloads-1.yaml}}
- {name: workloads-2, wait: settled, apply: {file: workloads-2.yaml}}
- {name: limit-ranges, apply: {file: limit-ranges.yaml}}
# A quota does not remove the pods that are there before it.
- {name: quotas, apply: {file: quotas.yaml}}
- {name: quotas-in-force, wait: {target: quotas, condition: has(self.status) && has(self.status.hard)}}
# The workloads that lacked pods now get all their replicas.
- {name: pending, wait: settled, apply: {file: pending.yaml}}
# Every workload must be whole or, if it is listed as short, exactly so. The totals are only reported.
- name: copy
  match:
    source:
      podsRunning: 11
      podsPending: 1
      requests: {cpu: 8750m, memory: 4Gi}
    short:
    - workload: Deployment/shop/huge
      podsRunning: 0
      podsPending: 1
- name: scale
  when: ${{ params.factor != 1.0 }}
  scale:
    labels: {clone.scalesim/scale: "true"}
    factor: ${{ params.factor }}
- name: lose
  when: ${{ params.lose != '' || params.domain != '' }}
  failNodes:
    domain: ${{ params.lose }}
    labels: "${{ params.domain == '' || params.lose == '' ? {} : {params.lose: params.domain} }}"
