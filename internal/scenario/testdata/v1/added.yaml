apiVersion: scalesim/v1
kind: Scenario
metadata: {name: added}
cluster: {kubernetesVersion: "1.34", events: true, nodeStartDelay: 30s}
params: {n: 2, labels: {app: web}}
timeScale: 2
processes:
- {name: manager, binary: sh, args: [--verbose], container: main, reactsWithin: 2s}
nodes:
- name: gpu
  count: 0
  pad: 15kB
  devices: [{driver: gpu.example.com, count: 8, attributes: {model: large}, capacity: {memory: 80Gi}}]
steps:
- name: web
  groupBy: scalesim/step
  apply:
    file: web.yaml
    trace: {file: added.csv, at: submitted, skip: 0, rows: 100}
    pods: {references: honor, usage: {cpu: 100m, memory: 64Mi}}
  expect:
    placement:
    - {allOrNothing: true, bindWithin: 5s}
- name: rush
  load: {target: web, cpu: 4}
- name: upgrade
  restart: {process: manager, signal: SIGKILL, downtime: 5s, binary: sh, releaseLeases: true}
- name: chart
  apply:
    file: {chart: chart, values: {a: b}, set: {a: c}, release: one, namespace: shop}
- name: degraded
  degradeAPI: {process: manager, duration: 5s, latency: 50ms, errorPercent: 10, conflictPercent: 20%, watchDelay: 1s, mayMiss: true}
- {name: padded, wait: false, apply: {file: web.yaml, pad: 40kB}}
- {name: at-rest, settle: {target: padded, quiet: 2s, patience: 10s, inventory: true}}
- {name: placed, wait: settled, apply: {file: web.yaml}}
- {name: as-it-was, restore: {file: web.yaml}}
- name: copy
  match:
    source: {podsRunning: 2, podsPending: 1, requests: {cpu: 2}}
    short: [{workload: Deployment/web, podsRunning: 2, podsPending: 1}]
    unlike: [{why: a queue admits its pods, workloads: [Deployment/web], doubts: pass, faultsOnly: true}]
- {name: each-zone, failNodes: {domain: topology.kubernetes.io/zone, each: true}}
- {name: grow, when: "${{ params.n > 1 }}", scale: {labels: {app: web}, factor: 1.5}}
- name: in-turn
  steps:
  - {name: pause, sleep: 1s, expect: {mayFallShort: [web]}}
- name: agents
  patchNodes: {pool: gpu, conditions: {AgentReady: "True"}, body: {metadata: {labels: {agent: up}}}, rate: 10/s}
  expect: {condition: "self.isTrue('AgentReady')"}
- {name: consolidated, wait: {nodesStableFor: 30s}}
