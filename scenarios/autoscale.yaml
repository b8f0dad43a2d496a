apiVersion: scalesim/v1
kind: Scenario
metadata:
  name: autoscale
  description: A HorizontalPodAutoscaler follows a load from 5 to 40 pods and back
params:
  nodes: 10
  quiet: 5 # CPUs of load, each of which needs one pod
  peak: 40
  maxReplicas: 100 # below peak, the run fails
cluster:
  flags:
    kube-controller-manager:
      horizontal-pod-autoscaler-sync-period: 2s # Kubernetes' own is 15s
nodes:
- name: general
  count: ${{ params.nodes }}
steps:
- name: deploy
  apply:
    pods:
      usage: {memory: 200Mi}
    objects:
    - apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: web
      spec:
        replicas: ${{ params.quiet }}
        selector:
          matchLabels: {app: web}
        template:
          metadata:
            labels: {app: web}
          spec:
            containers:
            - name: main
              image: example.com/app:1
              securityContext: # passes the restricted Pod Security standard
                runAsNonRoot: true
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
                seccompProfile: {type: RuntimeDefault}
              resources:
                requests: {cpu: 2, memory: 256Mi}
    - apiVersion: autoscaling/v2
      kind: HorizontalPodAutoscaler
      metadata:
        name: web
      spec:
        scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
        minReplicas: 1
        maxReplicas: ${{ params.maxReplicas }}
        metrics:
        - type: Resource
          resource:
            name: cpu
            target: {type: Utilization, averageUtilization: 50}
        behavior:
          scaleUp:
            policies: [{type: Pods, value: 10000, periodSeconds: 2}] # in one move, since it stops within 10% of its target
          scaleDown:
            stabilizationWindowSeconds: 4 # Kubernetes' own is 300
  expect:
    podsReady: ${{ params.quiet }}
- name: rush
  load:
    target: deploy
    cpu: ${{ params.peak }}
  expect:
    podsReady: ${{ params.peak }}
- name: steady
  hold: {duration: 3s}
- name: calm
  load:
    target: deploy
    cpu: ${{ params.quiet }}
  expect:
    podsReady: ${{ params.quiet }}
