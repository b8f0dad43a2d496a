apiVersion: scalesim/v1
kind: Scenario
metadata:
  name: scale-1000
  description: Deploy 1,000 pods on 100 nodes in zones, blocks and racks, hold them, and leave nothing
params:
  nodes: 100
  zones: 2
  blocksPerZone: 2
  racksPerBlock: 5
  deployments: 10
  replicas: 100
  hold: 10s
nodes:
- name: general
  count: ${{ params.nodes }}
  resources: {cpu: 64, memory: 512Gi, pods: 110}
  topology:
  - label: topology.kubernetes.io/zone
    count: ${{ params.zones }}
  - label: example.com/block
    count: ${{ params.blocksPerZone }}
  - label: example.com/rack
    count: ${{ params.racksPerBlock }}
steps:
- name: deploy
  apply:
    count: ${{ params.deployments }}
    object:
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: web-${{ index }}
      spec:
        replicas: ${{ params.replicas }}
        progressDeadlineSeconds: 86400 # a large run can queue for longer than the default
        selector:
          matchLabels:
            app: web-${{ index }}
        template:
          metadata:
            labels:
              app: web-${{ index }}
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
                requests: {cpu: 100m}
  expect:
    podsReady: ${{ params.deployments * params.replicas }}
- name: hold
  hold:
    duration: ${{ params.hold }}
  expect:
    podsReady: ${{ params.deployments * params.replicas }}
- name: remove
  delete: {target: deploy}
- name: nothing-left
  wait: {apiVersion: v1, kind: Pod, count: 0, condition: "true"}
