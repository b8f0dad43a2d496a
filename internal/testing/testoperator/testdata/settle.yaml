# With no node, a Widget that wants a pod never reaches its goal.
apiVersion: scalesim/v1
kind: Scenario
metadata:
  name: widgets-settle
params:
  operator: testoperator
nodes: []
processes:
- name: widgets
  binary: ${{ params.operator }}
  args: ["-http-port=${{ process.ports.http }}"]
  manifests: manifests
  ports: [http]
  ready: http://127.0.0.1:${{ process.ports.http }}/readyz
steps:
- name: done
  apply:
    count: 2
    object: {apiVersion: example.com/v1, kind: Widget, metadata: {name: "done-${{ index }}"}, spec: {replicas: 0}}
- name: stuck
  apply:
    object: {apiVersion: example.com/v1, kind: Widget, metadata: {name: stuck}, spec: {replicas: 1}}
  expect: {podsPending: 1}
- name: late
  wait: false
  apply:
    object: {apiVersion: example.com/v1, kind: Widget, metadata: {name: late}, spec: {replicas: 1}}
- name: settle
  settle: {target: late, quiet: 1s, patience: 6s}
  limits: {duration: ">= 6s"}
