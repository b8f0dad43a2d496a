# Uses every key of scalesim/v1. It must load for good, to the plan in plan.json:
# add to it, but change nothing that is here.
$schema: scenario.schema.json
apiVersion: scalesim/v1
kind: Scenario
metadata:
  name: every-key
  description: A compatibility sample
params:
  n: 2
  twice: ${{ params.n * 2 }}
  ratio: 1.0
  labels: {tier: gold}
seed: 7
cluster:
  featureGates: {GenericWorkload: true}
  apiGroups: {resource.k8s.io/v1alpha3: true}
  flags:
    kube-apiserver: {--max_requests_inflight: 800}
    kube-controller-manager: {concurrent-job-syncs: 10}
    kube-scheduler: {v: 2}
  scheduler: {percentageOfNodesToScore: 50}
  nodeGracePeriod: 8s
  defaultToleration: 0s
  apiCost: false
nodes:
- name: gpu
  count: ${{ params.twice }}
  resources: {cpu: 1.5, nvidia.com/gpu: 8}
  labels: {spot: true, driver: 1.10}
  taints: [{key: gpu, value: present, effect: NoSchedule}]
  topology: [{label: topology.kubernetes.io/zone, count: 2}, {label: example.com/rack, count: 2}]
  providerID: kwok://
  untainted: true
rules:
- rules.yaml
- for: {group: example.com, kind: Note}
  passive: true
stages:
- {apiVersion: kwok.x-k8s.io/v1alpha1, kind: Stage, metadata: {name: mine}, spec: {resourceRef: {kind: Pod}, selector: {}, next: {statusTemplate: "{{ Now }}"}}}
processes:
- name: widgets
  command: [./manager, "--kubeconfig=${{ process.kubeconfig }}", "--certs=${{ process.certDir }}", "--config=${{ process.dir }}/config.yaml"]
  env:
    PORT: ${{ process.ports.webhook }}
  dir: .
  manifests: operator.yaml
  replaces: manager
  serviceAccount: system/manager
  ports: [http]
  files:
    config.yaml: "port: ${{ process.ports.http }}"
  ready: http://127.0.0.1:${{ process.ports.http }}/readyz
  metrics:
    url: http://localhost:${{ process.ports.http }}/metrics
    names: [workqueue_depth]
  pprof:
    url: http://[::1]:${{ process.ports.http }}/debug/pprof
    profiles: [heap, goroutine]
  startTimeout: 30s
installed:
- {namespace: system, selector: {app: other}}
steps:
- name: deploy
  timeout: 2m
  apply:
    file: web.yaml
    count: ${{ params.n }}
    rate: 600/m
    rampTo: 20/s
    pacing: poisson
    namespaces: 2
    pods: {startDelay: 1s, jitter: 500ms, runTime: forever, readinessGates: honor, restartDelay: 2s}
  expect:
    podsReady: 4
    state: Running
    placement:
    - {groupBy: app, allOrNothing: true, within: example.com/rack}
    - {spread: topology.kubernetes.io/zone, maxSkew: 2}
  limits:
    podReady.p99: [">= 1s", "< 1m"]
    podsPerSecond: "> 30/m"
    memory.widgets: 512Mi
    cpu.kube-apiserver: <= 20s
    api.widgets.writesPerPod: 2.5
    metric.widgets.workqueue_depth: 0
- name: jobs
  apply:
    object: {apiVersion: batch/v1, kind: Job, metadata: {generateName: job-}, spec: {template: {spec: {containers: [{name: c}]}}}}
    count: 3
    pods: {startDelayMax: 1s, runTime: 1s, runTimeMax: 2s, exitCode: 3, failurePercent: 12.5%, imagePull: fail}
  expect: {podsCompleted: 0, podsFailed: 0, podsPending: 3, states: {Initializing: 3}}
- name: widget
  wait: false
  apply:
    objects:
    - {apiVersion: example.com/v1, kind: Widget, metadata: {name: w}}
    - {apiVersion: example.com/v1, kind: Note, metadata: {name: note}}
    podSelector: {widget: w}
- {name: done, wait: {target: widget, state: Completed}}
- name: seen
  wait: {apiVersion: v1, kind: Pod, namespace: system, selector: {app: other}, count: 1, condition: has(self.status)}
- {name: grow, scale: {target: deploy, replicas: 3, rate: 1/2s, rampTo: 1/s, pacing: steady}}
- name: update
  patch: {target: deploy, kind: Deployment, type: json, body: [{op: remove, path: /spec/paused}], rate: 1/s, rampTo: 2/s, pacing: steady}
- {name: idle, hold: {target: deploy, duration: 5s}}
- {name: bounce, restart: {process: widgets}}
- {name: more, addNodes: {name: spare, count: 1}}
- name: outage
  failNodes: {pool: gpu, labels: {spot: "true"}, domain: example.com/rack, count: 2}
  limits: {detection: 10s, recovery: 1m, availability: ">= 99.5%"}
- {name: heal, healNodes: {target: outage}}
- {name: fence, cordon: {percent: 50}}
- {name: empty, drain: {count: 1}}
- {name: reopen, uncordon: {}}
- {name: shrink, deleteNodes: {pool: spare}}
- name: chaos
  parallel:
  - {name: kill, killPods: {target: deploy, labels: {tier: gold}, count: 1}}
  - {name: evict, evictPods: {percent: 10%}}
  - {name: crash, crashPods: {}}
  - {name: churn, churn: {target: deploy, labels: {tier: gold}, duration: 5s, rate: 1/s, rampTo: 2/s, pacing: poisson}}
- name: often
  repeat:
    times: 4
    soak: {maxSlowdown: 10%, maxMemoryGrowth: 5%, maxLeakedObjects: 2}
    steps:
    - {name: probe, exec: {command: [./probe, "${{ iteration }}"], env: {MODE: quick}, dir: tools}}
- name: long
  repeat:
    duration: 1m
    soak: {}
    steps:
    - {name: touch, patch: {target: deploy, body: {metadata: {annotations: {round: "r${{ iteration }}"}}}}}
- {name: remove, delete: {target: deploy, rate: 5/s, rampTo: 9/s, pacing: steady}}
