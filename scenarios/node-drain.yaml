apiVersion: scalesim/v1
kind: Scenario
metadata:
  name: node-drain
  description: Drain a fifth of the nodes within a disruption budget
params:
  nodes: 20
  pods: 200
  percent: 20
  maxUnavailable: 10 # the disruption budget; with 0 no pod can be evicted
  timeout: 80s
nodes:
- name: general
  count: ${{ params.nodes }}
steps:
- name: deploy
  apply:
    objects:
    - apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: web
      spec:
        replicas: ${{ params.pods }}
        selector:
          matchLabels:
            app: web
        template:
          metadata:
            labels:
              app: web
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
                requests: {cpu: 100m}
    - apiVersion: policy/v1
      kind: PodDisruptionBudget
      metadata:
        name: web
      spec:
        maxUnavailable: ${{ params.maxUnavailable }}
        selector:
          matchLabels:
            app: web
  expect:
    podsReady: ${{ params.pods }}
- name: drain
  drain:
    percent: ${{ params.percent }}
  timeout: ${{ params.timeout }}
  limits:
    availability: ">= ${{ 100 * math.greatest(params.pods - params.maxUnavailable, 0) / params.pods }}%"
- name: uncordon
  uncordon: {target: drain}
