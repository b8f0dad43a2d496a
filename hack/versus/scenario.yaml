# How often --versus catches a 10% rise in writes: see docs/reports.md.
apiVersion: scalesim/v1
kind: Scenario
metadata: {name: versus}
params:
  labeller: ../../bench/bin/versus
  extra: 0
  racing: false
processes:
- name: labeller
  manifests: rbac.yaml
  serviceAccount: default/labeller
  command:
  - ${{ params.labeller }}
  - -extra=${{ params.extra }}
  - -racing=${{ params.racing }}
  - -ready=127.0.0.1:${{ process.ports.http }}
  ports: [http]
  ready: http://127.0.0.1:${{ process.ports.http }}
steps:
- name: web
  apply:
    count: 50
    rate: 40/s
    pods: {readinessGates: honor}
    object:
      apiVersion: v1
      kind: Pod
      metadata: {name: "web-${{ index }}", namespace: default}
      spec:
        readinessGates: [{conditionType: example.com/labelled}]
        containers: [{name: main, image: example.com/web:1}]
