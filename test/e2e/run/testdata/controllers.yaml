# Takes each built-in controller through create, scale, rollout, suspend, success and failure.
apiVersion: scalesim/v1
kind: Scenario
metadata: {name: controllers}
nodes:
- {name: pool, count: 2}
steps:
- name: all
  parallel:
  - name: services
    repeat:
      times: 1
      steps:
      - name: create
        apply:
          pods: {startDelay: 200ms}
          objects:
          - {apiVersion: v1, kind: Secret, metadata: {name: key}, stringData: {key: hidden}}
          - apiVersion: apps/v1
            kind: Deployment
            metadata: {name: web}
            spec: &service
              selector: {matchLabels: {app: web}}
              template:
                metadata: {labels: {app: web}}
                spec: &pod
                  containers: [{name: main, image: example.com/app:1}]
          - {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: *service}
          - {apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent}, spec: *service}
        expect: {podsReady: 4}
      - {name: grow, scale: {target: create, replicas: 3}, expect: {podsReady: 8}}
      - {name: roll-web, patch: {target: create, kind: Deployment, body: &image {spec: {template: {spec: {containers: [{name: main, image: example.com/app:2}]}}}}}}
      - {name: roll-db, patch: {target: create, kind: StatefulSet, body: *image}}
      - {name: roll-agent, patch: {target: create, kind: DaemonSet, body: *image}}
      - {name: crash, crashPods: {target: create}}
      - {name: shrink, scale: {target: create, replicas: 1}, expect: {podsReady: 4}}
      - {name: pause, patch: {target: create, kind: Deployment, body: {spec: {paused: true}}}}
      - {name: resume, patch: {target: create, kind: Deployment, body: {spec: {paused: false}}}}
      - {name: remove, delete: {target: create}}
  - name: stuck-rollout
    apply:
      pods: {imagePull: fail}
      object:
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: stuck}
        spec:
          progressDeadlineSeconds: 1
          selector: {matchLabels: {app: stuck}}
          template: {metadata: {labels: {app: stuck}}, spec: *pod}
    expect: {state: Failed}
  - name: jobs
    repeat:
      times: 1
      steps:
      - name: job
        apply:
          pods: {runTime: 2s}
          object:
            apiVersion: batch/v1
            kind: Job
            metadata: {name: task}
            spec:
              suspend: true
              completions: 2
              template: &task
                spec:
                  restartPolicy: Never
                  containers: [{name: main, image: example.com/app:1}]
      - {name: start, patch: {target: job, body: {spec: {suspend: false}}}, expect: {podsCompleted: 2}}
      - name: failing
        apply:
          pods: {runTime: 1s, exitCode: 1}
          object: {apiVersion: batch/v1, kind: Job, metadata: {name: failing}, spec: {backoffLimit: 0, template: *task}}
        expect: {states: {Failed: 1}}
  - name: cron
    repeat:
      times: 1
      steps:
      - name: schedule
        apply:
          pods: {runTime: 1s}
          object:
            apiVersion: batch/v1
            kind: CronJob
            metadata: {name: tick}
            spec: {schedule: "@every 3s", concurrencyPolicy: Forbid, jobTemplate: {spec: {template: *task}}}
      - {name: ran, wait: {target: schedule, condition: has(self.status.lastSuccessfulTime)}}
      - {name: suspend, patch: {target: schedule, body: {spec: {suspend: true}}}}
