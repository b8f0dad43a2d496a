apiVersion: scalesim/v1
kind: Scenario
metadata: {name: replay}
params: {jobs: 10000}
timeScale: 60
nodes:
- {name: gpu, count: 100, resources: {nvidia.com/gpu: 8}}
steps:
- name: replay
  groupBy: team
  apply:
    trace: {file: jobs.csv, at: submitted}
    pods: {runTime: "${{ row.seconds }}s"}
    object:
      apiVersion: batch/v1
      kind: Job
      metadata:
        name: job-${{ index }}
        labels: {team: "${{ row.team }}"}
      spec:
        template:
          spec:
            restartPolicy: Never
            containers:
            - {name: main, image: "train:1", resources: {limits: {nvidia.com/gpu: "${{ row.gpus }}"}}}
  expect:
    podsCompleted: ${{ params.jobs }}
