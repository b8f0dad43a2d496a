# A second scheduler as a process under test. To try it with upstream's own:
#
#   scalesim run examples/scheduler/scenario.yaml \
#     --set scheduler="$(go tool -n k8s.io/kubernetes/cmd/kube-scheduler)"
apiVersion: scalesim/v1
kind: Scenario
metadata:
  name: second-scheduler
params:
  scheduler: kube-scheduler # its binary
  pods: 200
cluster:
  apiCost: true
nodes:
- {name: general, count: 20}
processes:
- name: second
  command:
  - ${{ params.scheduler }}
  - --config=${{ process.dir }}/config.yaml
  - --bind-address=127.0.0.1
  - --secure-port=${{ process.ports.health }}
  manifests: rbac.yaml
  serviceAccount: second-scheduler/scheduler
  ports: [health]
  files:
    config.yaml: |
      apiVersion: kubescheduler.config.k8s.io/v1
      kind: KubeSchedulerConfiguration
      clientConnection:
        kubeconfig: "${{ process.kubeconfig }}"
        qps: -1
      leaderElection: {leaderElect: false}
      profiles:
      - schedulerName: second
  ready: https://127.0.0.1:${{ process.ports.health }}/readyz
steps:
- name: deploy
  apply:
    object:
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: web}
      spec:
        replicas: ${{ params.pods }}
        selector:
          matchLabels: {app: web}
        template:
          metadata:
            labels: {app: web}
          spec:
            schedulerName: second
            containers:
            - {name: web, image: example.com/web}
  expect:
    podsReady: ${{ params.pods }}
