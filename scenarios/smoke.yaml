apiVersion: scalesim/v1
kind: Scenario
metadata:
  name: smoke
  description: Start a few pods and remove them, to check that everything works
params:
  nodes: 3
  pods: 10
nodes:
- name: general
  count: ${{ params.nodes }}
steps:
- name: deploy
  apply:
    object:
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: web
      spec:
        replicas: ${{ params.pods }}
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
- name: remove
  delete: {target: deploy}
