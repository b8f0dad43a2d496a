apiVersion: scalesim/v1
kind: Scenario
metadata:
  name: gpu-racks
  description: Fill 512 nodes of 8 GPUs with training groups, each whole and inside one rack
params:
  blocks: 4
  racksPerBlock: 8
  nodesPerRack: 16
  groups: ${{ params.blocks * params.racksPerBlock }} # each needs a whole rack
nodes:
- name: gpu
  count: ${{ params.blocks * params.racksPerBlock * params.nodesPerRack }}
  resources: {cpu: 128, memory: 2Ti, nvidia.com/gpu: 8}
  taints:
  - {key: nvidia.com/gpu, value: present, effect: NoSchedule}
  topology:
  - label: example.com/block
    count: ${{ params.blocks }}
  - label: example.com/rack
    count: ${{ params.racksPerBlock }}
steps:
- name: train
  apply:
    count: ${{ params.groups }}
    object:
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: train-${{ index }}
      spec:
        replicas: ${{ params.nodesPerRack }}
        progressDeadlineSeconds: 86400 # a large run can queue for longer than the default
        selector:
          matchLabels:
            app: train-${{ index }}
        template:
          metadata:
            labels:
              app: train-${{ index }}
          spec:
            containers:
            - name: main
              image: example.com/app:1
              securityContext: # passes the restricted Pod Security standard
                runAsNonRoot: true
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
                seccompProfile: {type: RuntimeDefault}
              resources:
                requests: {cpu: 32}
                limits: {nvidia.com/gpu: 8}
            tolerations:
            - {key: nvidia.com/gpu, operator: Exists}
            # The first pod of a group picks a rack, and the others must join it.
            affinity:
              podAffinity:
                requiredDuringSchedulingIgnoredDuringExecution:
                - topologyKey: example.com/rack
                  labelSelector:
                    matchLabels:
                      app: train-${{ index }}
              # A rack that another group has started on could not hold this one.
              podAntiAffinity:
                requiredDuringSchedulingIgnoredDuringExecution:
                - topologyKey: example.com/rack
                  labelSelector:
                    matchExpressions:
                    - {key: app, operator: Exists}
                    - {key: app, operator: NotIn, values: ["train-${{ index }}"]}
  expect:
    podsReady: ${{ params.groups * params.nodesPerRack }}
    placement:
    - {groupBy: app, allOrNothing: true, within: example.com/rack}
- name: remove
  delete: {target: train}
