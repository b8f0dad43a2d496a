apiVersion: scalesim/v1
kind: Scenario
metadata:
  name: delay
  description: Start pods with a known delay, to check a measurement or try a comparison
params:
  nodes: 5
  pods: 40
  delay: 700ms
nodes:
- name: general
  count: ${{ params.nodes }}
steps:
- name: deploy
  apply:
    pods:
      startDelay: ${{ params.delay }}
    object:
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: web
      spec:
        replicas: ${{ params.pods }}
        progressDeadlineSeconds: 86400 # the delay may be longer than the default
        selector:
          matchLabels:
            app: web
        template:
          metadata:
            labels:
              app: web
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
    podsReady: ${{ params.pods }}
