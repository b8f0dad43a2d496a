apiVersion: scalesim/v1
kind: Scenario
metadata:
  name: rolling-update
  description: Roll a new image through 500 pods
params:
  nodes: 50
  deployments: 5
  replicas: 100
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
- name: update
  patch:
    target: deploy
    body:
      spec:
        template:
          spec:
            containers:
            - {name: main, image: example.com/app:2}
  expect:
    podsReady: ${{ params.deployments * params.replicas }}
- name: all-updated
  wait:
    apiVersion: v1
    kind: Pod
    condition: self.spec.containers[0].image == 'example.com/app:2'
    count: ${{ params.deployments * params.replicas }}
