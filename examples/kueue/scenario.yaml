# Start this with run.sh, which builds Kueue and sets the first two parameters.
apiVersion: scalesim/v1
kind: Scenario
metadata:
  name: kueue
  description: Kueue, as it ships, shares too few GPUs among three teams, with borrowing and preemption.
params:
  kueue: kueue  # its binary
  source: kueue # its source tree
  jobs: 240
  teams: [vision, speech, research]
  reclaim: Any # whom a queue may preempt to get back its quota: Any, LowerPriority or Never
  timeScale: "20" # or auto
timeScale: ${{ params.timeScale }}
nodes:
- name: gpu
  count: ${{ 2 * size(params.teams) }}
  resources: {nvidia.com/gpu: 8}
processes:
- name: kueue
  binary: ${{ params.kueue }}
  manifests: ${{ params.source }}/config/default
  reactsWithin: 2500ms # it batches updates for a second, and requeues for another
steps:
- name: classes
  apply:
    objects:
    - {apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {name: gpu}}
    - {apiVersion: kueue.x-k8s.io/v1beta2, kind: WorkloadPriorityClass, metadata: {name: routine}, value: 100}
    - {apiVersion: kueue.x-k8s.io/v1beta2, kind: WorkloadPriorityClass, metadata: {name: urgent}, value: 1000}
- name: queues
  apply:
    count: ${{ size(params.teams) }}
    objects:
    - apiVersion: kueue.x-k8s.io/v1beta2
      kind: ClusterQueue
      metadata:
        name: ${{ params.teams[index] }}
      spec:
        cohortName: everyone
        namespaceSelector: {}
        preemption:
          withinClusterQueue: LowerPriority
          reclaimWithinCohort: ${{ params.reclaim }}
        resourceGroups:
        - coveredResources: [nvidia.com/gpu]
          flavors:
          - name: gpu
            resources: [{name: nvidia.com/gpu, nominalQuota: 16}]
    - apiVersion: kueue.x-k8s.io/v1beta2
      kind: LocalQueue
      metadata:
        name: ${{ params.teams[index] }}
      spec:
        clusterQueue: ${{ params.teams[index] }}
# About 65 GPUs' worth of work arrives for 48, half of it from the first team.
- name: jobs
  groupBy: kueue.x-k8s.io/queue-name
  apply:
    count: ${{ params.jobs }}
    rate: 6/m
    pacing: poisson
    pods: {runTime: "${{ random.lognormal(5, 0.5) }}m"}
    object:
      apiVersion: batch/v1
      kind: Job
      metadata:
        name: job-${{ index }}
        labels:
          kueue.x-k8s.io/queue-name: "${{ random.choice(params.teams, params.teams.map(team, team == params.teams[0] ? 2 : 1)) }}"
          kueue.x-k8s.io/priority-class: ${{ random.choice(["routine", "urgent"], [85, 15]) }}
      spec:
        parallelism: &pods ${{ random.choice([1, 2, 4], [5, 3, 2]) }}
        completions: *pods
        template:
          spec:
            restartPolicy: Never
            containers:
            - {name: train, image: "train:1", resources: {limits: {nvidia.com/gpu: 1}}}
  expect:
    states: {Completed: "${{ params.jobs }}"}
