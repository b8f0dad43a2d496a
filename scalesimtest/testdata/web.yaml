apiVersion: scalesim/v1
kind: Scenario
metadata:
  name: web
params:
  replicas: 10
  cpu: 100m
  hold: 10ms
nodes:
- {name: web, count: 3}
steps:
- name: deploy
  apply:
    object:
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: web}
      spec:
        replicas: ${{ params.replicas }}
        selector:
          matchLabels: {app: web}
        template:
          metadata:
            labels: {app: web}
          spec:
            containers:
            - name: web
              image: web
              resources:
                requests:
                  cpu: ${{ params.cpu }}
  expect:
    podsReady: ${{ params.replicas }}
- name: stay
  hold:
    duration: ${{ params.hold }}
