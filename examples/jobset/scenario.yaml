# Start this with run.sh, which builds the operator and sets the first two parameters.
apiVersion: scalesim/v1
kind: Scenario
metadata:
  name: jobset
  description: The JobSet operator, as it ships, runs pods to completion.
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
  binary: ${{ params.operator }}
  manifests:
  - ${{ params.source }}/config/default
  - metrics-reader.yaml
  metrics:
    url: https://127.0.0.1:${{ process.ports.metrics }}/metrics
    names:
    - controller_runtime_reconcile_total
    - controller_runtime_reconcile_errors_total
    - controller_runtime_webhook_requests_total
steps:
- name: train
  apply:
    file: jobset.yaml
    count: ${{ params.jobsets }}
  expect:
    podsCompleted: ${{ params.jobsets * params.jobs * params.pods }}
- name: remove
  delete: {target: train}
