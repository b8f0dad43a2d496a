# Start this with SCENARIO=lifecycle.yaml run.sh. With --record it captures a
# JobSet in each of its states.
apiVersion: scalesim/v1
kind: Scenario
metadata:
  name: jobset-lifecycle
  description: One JobSet is suspended and resumed, one completes, and one fails.
params:
  operator: jobset # its binary
  source: jobset   # its source tree
  jobs: 2
  pods: 2
nodes:
- {name: workers, count: 2}
processes:
- name: jobset
  binary: ${{ params.operator }}
  manifests: ${{ params.source }}/config/default
steps:
- name: start
  apply:
    file: jobset.yaml
    pods: {startDelay: 500ms, runTime: forever}
  expect:
    state: Running
    podsReady: ${{ params.jobs * params.pods }}
- name: suspend
  patch:
    target: start
    body: {spec: {suspend: true}}
  expect: {state: Suspended, podsReady: 0}
- name: resume
  patch:
    target: start
    body: {spec: {suspend: false}}
  expect:
    state: Running
    podsReady: ${{ params.jobs * params.pods }}
- name: remove
  delete: {target: start}
- name: complete
  apply:
    file: jobset.yaml
    pods: {startDelay: 500ms, runTime: 3s}
  expect:
    podsCompleted: ${{ params.jobs * params.pods }}
- name: fail
  apply:
    object:
      apiVersion: jobset.x-k8s.io/v1alpha2
      kind: JobSet
      metadata: {name: doomed}
      spec:
        failurePolicy: {maxRestarts: 1}
        replicatedJobs:
        - name: workers
          template:
            spec:
              backoffLimit: 0
              template:
                spec:
                  restartPolicy: Never
                  containers:
                  - {name: worker, image: example.com/worker}
    pods: {startDelay: 500ms, runTime: 3s, exitCode: 1}
  expect: {state: Failed}
