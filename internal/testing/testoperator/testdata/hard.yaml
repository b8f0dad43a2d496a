# Each step waits for what the one before did, so nothing here depends on the machine's speed.
apiVersion: scalesim/v1
kind: Scenario
metadata:
  name: widgets-hard
params:
  operator: testoperator
  fault: none
  watchDelay: 0s
  failPercent: 0
  signal: SIGTERM
  resumeWithin: 3m
nodes: []
processes:
- name: widgets
  binary: ${{ params.operator }}
  args:
  - -fault=${{ params.fault }}
  - -http-port=${{ process.ports.http }}
  env:
    TODO_FILE: ${{ process.dir }}/todo.json
  manifests: manifests
  ports: [http]
  ready: http://127.0.0.1:${{ process.ports.http }}/readyz
  metrics:
    names: [widget_reconciles_total]
  pprof:
    url: http://127.0.0.1:${{ process.ports.http }}/debug/pprof
    profiles: [cpu]
steps:
# With no node, the rollout is sure to be under way when the operator stops.
- name: begin
  apply: {file: widget.yaml}
  expect: {podsPending: 3}
  limits:
    controller.widgets.widget.reconciles: ">= 1"
    metric.widgets.widget_reconciles_total{result=success}: ">= 1"
- name: outage
  restart: {process: widgets, signal: "${{ params.signal }}", downtime: 200ms}
- name: room
  addNodes: {name: general, count: 1}
  expect: {podsReady: 3}
- name: resume
  wait: {target: begin}
  expect: {state: Running}
  timeout: ${{ params.resumeWithin }}
- name: rough
  parallel:
  - name: degrade
    degradeAPI:
      process: widgets
      latency: 1ms
      watchDelay: ${{ params.watchDelay }}
      errorPercent: ${{ params.failPercent }}
      conflictPercent: ${{ params.failPercent }}
  - name: work
    repeat:
      times: 1
      steps:
      - name: create
        apply:
          object: {apiVersion: example.com/v1, kind: Widget, metadata: {name: second}, spec: {replicas: 1}}
      - name: grow
        scale: {target: create, replicas: 2}
      - name: exact
        hold: {target: create, duration: 100ms}
        expect: {podsReady: 2}
- name: ask
  exec:
    command: ["${{ params.operator }}", "-get=http://127.0.0.1:${{ process.ports.http }}/readyz"]
  limits:
    api.widgets.errors: 0
