apiVersion: scalesim/v1
kind: Scenario
metadata:
  name: density
  description: Fill the cluster with 30 pods a node and measure how fast they start
params:
  nodes: 100
  podsPerNode: 30
  maxPodReady: 5m
nodes:
- name: general
  count: ${{ params.nodes }}
  # A pod takes one CPU, so every node ends up with the same number of them.
  # What is left over is for a cluster's DaemonSets.
  resources:
    cpu: ${{ params.podsPerNode }}900m
    pods: ${{ math.greatest(110, params.podsPerNode + 10) }}
steps:
- name: fill
  apply:
    count: ${{ params.nodes }}
    object:
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: web-${{ index }}
      spec:
        replicas: ${{ params.podsPerNode }}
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
                requests: {cpu: 1}
  expect:
    podsReady: ${{ params.nodes * params.podsPerNode }}
  limits:
    podReady.p99: ${{ params.maxPodReady }}
- name: remove
  delete: {target: fill}
