apiVersion: scalesim/v1
kind: Scenario
metadata:
  name: scale-up-down
  description: Scale from 0 to 500 and 1,000 pods, and back the same way
params:
  nodes: 100
  deployments: 10
  replicas: 100 # of each Deployment at the peak
nodes:
- name: general
  count: ${{ params.nodes }}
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
        replicas: 0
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
    podsReady: 0
- name: up-to-half
  scale:
    target: deploy
    replicas: ${{ params.replicas / 2 }}
  expect:
    podsReady: ${{ params.deployments * (params.replicas / 2) }}
- name: up-to-full
  scale:
    target: deploy
    replicas: ${{ params.replicas }}
  expect:
    podsReady: ${{ params.deployments * params.replicas }}
- name: down-to-half
  scale:
    target: deploy
    replicas: ${{ params.replicas / 2 }}
  expect:
    podsReady: ${{ params.deployments * (params.replicas / 2) }}
- name: down-to-zero
  scale:
    target: deploy
    replicas: 0
  expect:
    podsReady: 0
