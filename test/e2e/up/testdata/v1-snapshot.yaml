# v1.snapshot was saved after: scalesim up --config v1-snapshot.yaml --pods 4 --profile turbo
apiVersion: scalesim/v1
kind: Scenario
metadata: {name: sample}
cluster: {defaultToleration: 30s}
nodes:
- name: gpu
  count: 2
  resources: {nvidia.com/gpu: 8}
  labels: {tier: fast}
  taints: [{key: gpu, effect: PreferNoSchedule}]
  topology: [{label: example.com/rack, count: 2}]
  devices: [{driver: gpu.example.com, count: 2, attributes: {model: a100}, capacity: {memory: 40Gi}}]
  providerID: fake://
- {name: plain, count: 1}
