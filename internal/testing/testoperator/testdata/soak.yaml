apiVersion: scalesim/v1
kind: Scenario
metadata:
  name: widgets-soak
params:
  operator: testoperator
  fault: none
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
steps:
- name: soak
  repeat:
    times: 12
    # Memory is what is under test; times on a busy machine mean nothing.
    soak: {maxSlowdown: 100000%, maxMemoryGrowth: 60%}
    steps:
    - name: create
      apply: {file: widget.yaml, count: 2}
    - name: remove
      delete: {target: create}
