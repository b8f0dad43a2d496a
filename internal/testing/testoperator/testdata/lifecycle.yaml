apiVersion: scalesim/v1
kind: Scenario
metadata:
  name: widgets
params:
  operator: testoperator
  fault: none
  removeWithin: 3m
cluster:
  apiCost: true
nodes:
- {name: general, count: 3}
processes:
- name: widgets
  command:
  - ${{ params.operator }}
  - -fault=${{ params.fault }}
  - -webhook-port=${{ process.ports.webhook }}
  - -http-port=${{ process.ports.http }}
  manifests: manifests
  ports: [http]
  ready: http://127.0.0.1:${{ process.ports.http }}/readyz
  metrics:
    url: http://127.0.0.1:${{ process.ports.http }}/metrics
    names: [widget_reconciles_total, widgets]
  pprof:
    url: http://127.0.0.1:${{ process.ports.http }}/debug/pprof
steps:
- name: create
  apply: {file: widget.yaml, count: 4}
  expect: {podsReady: 12}
- name: idle
  hold: {duration: 3s}
  limits:
    api.widgets.writes: 0
- name: restart
  restart: {process: widgets}
- name: grow
  scale: {target: create, replicas: 5}
  expect: {podsReady: 20}
- name: remove
  delete: {target: create}
  timeout: ${{ params.removeWithin }}
