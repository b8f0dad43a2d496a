# Start this with run.sh, which builds the operator and sets the first two parameters.
apiVersion: scalesim/v1
kind: Scenario
metadata:
  name: jobset
  description: The JobSet operator, with its webhooks on, runs pods to completion.
params:
  operator: jobset # its binary
  source: jobset   # its source tree
  jobsets: 20
  jobs: 5  # in each JobSet
  pods: 10 # in each Job
cluster:
  apiCost: true
nodes:
- {name: workers, count: 50}
processes:
- name: jobset
  command:
  - ${{ params.operator }}
  - --config=${{ process.dir }}/config.yaml
  - --zap-log-level=info
  manifests:
  - ${{ params.source }}/config/default
  - metrics-reader.yaml
  ports: [health, metrics]
  files:
    config.yaml: |
      apiVersion: config.jobset.x-k8s.io/v1alpha1
      kind: Configuration
      leaderElection: {leaderElect: false}
      internalCertManagement: {enable: false}
      webhook:
        host: 127.0.0.1
        port: ${{ process.ports.webhook }}
        certDir: "${{ process.certDir }}"
      health:
        healthProbeBindAddress: 127.0.0.1:${{ process.ports.health }}
      metrics:
        bindAddress: 127.0.0.1:${{ process.ports.metrics }}
        certDir: "${{ process.certDir }}"
  metrics:
    url: https://127.0.0.1:${{ process.ports.metrics }}/metrics
    names:
    - controller_runtime_reconcile_total
    - controller_runtime_reconcile_errors_total
    - controller_runtime_webhook_requests_total
  ready: http://127.0.0.1:${{ process.ports.health }}/readyz
steps:
- name: train
  apply:
    file: jobset.yaml
    count: ${{ params.jobsets }}
  expect:
    podsCompleted: ${{ params.jobsets * params.jobs * params.pods }}
- name: remove
  delete: {target: train}
