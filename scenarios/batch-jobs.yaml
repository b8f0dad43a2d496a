apiVersion: scalesim/v1
kind: Scenario
metadata:
  name: batch-jobs
  description: Run 1,000 Jobs with run times, of which 50 fail as expected
params:
  nodes: 50
  jobs: 1000
  failing: 50
  runTime: 1s
  runTimeMax: 5s
nodes:
- name: general
  count: ${{ params.nodes }}
steps:
- name: run
  apply:
    count: ${{ params.jobs }}
    pods:
      runTime: ${{ params.runTime }}
      runTimeMax: ${{ params.runTimeMax }}
      exitCode: "${{ index < params.failing ? 1 : 0 }}"
    object:
      apiVersion: batch/v1
      kind: Job
      metadata:
        name: task-${{ index }}
      spec:
        backoffLimit: 0
        template:
          spec:
            restartPolicy: Never
            containers:
            - name: main
              image: example.com/task:1
              securityContext: # passes the restricted Pod Security standard
                runAsNonRoot: true
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
                seccompProfile: {type: RuntimeDefault}
              resources:
                requests: {cpu: 1}
  expect:
    podsCompleted: ${{ params.jobs - params.failing }}
    podsFailed: ${{ params.failing }}
    states:
      Completed: ${{ params.jobs - params.failing }}
      Failed: ${{ params.failing }}
- name: remove
  delete: {target: run}
