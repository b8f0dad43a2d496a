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
nodes:
- {name: workers, count: 50}
processes:
- name: jobset
  binary: ${{ params.operator }}
  manifests: ${{ params.source }}/config/default
steps:
- name: train
  apply:
    file: jobset.yaml
    count: ${{ params.jobsets }}
  expect:
    podsCompleted: ${{ params.jobsets * params.jobs * params.pods }}
  limits:
    # Its controllers' metrics are found and read with no configuration.
    controller.jobset.jobset.reconciles: ">= 1"
- name: remove
  delete: {target: train}
