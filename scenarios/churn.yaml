apiVersion: scalesim/v1
kind: Scenario
metadata:
  name: churn
  description: Delete pods at a steady rate, and require every one to be replaced
params:
  nodes: 20
  pods: 200
  rate: 5/s
  duration: 30s
  # The namespace's quota once the pods run. Below pods, some are never replaced.
  podQuota: ${{ 2 * params.pods }}
  timeout: 80s
nodes:
- name: general
  count: ${{ params.nodes }}
steps:
- name: deploy
  apply:
    object:
      apiVersion: apps/v1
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
  expect:
    podsReady: ${{ params.pods }}
- name: quota
  apply:
    object:
      apiVersion: v1
      kind: ResourceQuota
      metadata:
        name: pods
      spec:
        hard:
          pods: ${{ params.podQuota }}
# A quota is enforced only once its controller has written its status.
- name: quota-enforced
  wait:
    target: quota
    condition: has(self.status) && has(self.status.used)
- name: churn
  churn:
    target: deploy
    rate: ${{ params.rate }}
    duration: ${{ params.duration }}
  timeout: ${{ params.timeout }}
  limits:
    availability: ">= 50%"
