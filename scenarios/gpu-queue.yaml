# Two research teams oversubscribe 32 GPUs, and then production Jobs arrive and preempt them.
# Times are the scenario's, and pass 30 times faster. With --set priority=0, production
# has to wait for the first Jobs to end, and its limit fails.
apiVersion: scalesim/v1
kind: Scenario
metadata:
  name: gpu-queue
  description: Queue three teams' Jobs for too few GPUs, and limit production's wait
params:
  nodes: 4
  research: 18
  production: 4
  priority: 1000
  rate: 12/m
  runTime: 10m
  maxWait: 4m
  minUtilization: 50%
timeScale: 30
nodes:
- name: gpu
  count: ${{ params.nodes }}
  resources: {nvidia.com/gpu: 8}
  topology:
  - {label: example.com/rack, count: 2}
steps:
- name: priority
  apply:
    object:
      apiVersion: scheduling.k8s.io/v1
      kind: PriorityClass
      metadata: {name: gpu-queue-production}
      value: ${{ params.priority }}
- name: queue
  groupBy: team
  apply:
    count: ${{ params.research + params.production }}
    rate: ${{ params.rate }}
    pods:
      runTime: ${{ params.runTime }}
    object:
      apiVersion: batch/v1
      kind: Job
      metadata:
        name: train-${{ index }}
        labels:
          team: "${{ index >= params.research ? 'production' : index % 3 == 0 ? 'speech' : 'vision' }}"
      spec:
        podFailurePolicy: # being preempted is no failure
          rules:
          - {action: Ignore, onPodConditions: [{type: DisruptionTarget}]}
        template:
          spec:
            restartPolicy: Never
            priorityClassName: "${{ index >= params.research ? 'gpu-queue-production' : '' }}"
            containers:
            - name: main
              image: example.com/train:1
              securityContext: # passes the restricted Pod Security standard
                runAsNonRoot: true
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
                seccompProfile: {type: RuntimeDefault}
              resources:
                limits: {nvidia.com/gpu: 4}
  expect:
    states:
      Completed: ${{ params.research + params.production }}
  limits:
    groups.production.wait.p99: ${{ params.maxWait }}
    groups.production.preemptions: 0
    utilization.nvidia.com/gpu: ">= ${{ params.minUtilization }}"
