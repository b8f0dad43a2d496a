apiVersion: scalesim/v1
kind: Scenario
metadata:
  name: soak
  description: Create and delete pods for ten minutes, failing on slowdown, memory growth or leaks
params:
  nodes: 20
  deployments: 5
  replicas: 40
  duration: 10m
  maxSlowdown: 50%
  maxMemoryGrowth: 25%
nodes:
- name: general
  count: ${{ params.nodes }}
steps:
- name: cycles
  repeat:
    duration: ${{ params.duration }}
    soak:
      maxSlowdown: ${{ params.maxSlowdown }}
      maxMemoryGrowth: ${{ params.maxMemoryGrowth }}
      maxLeakedObjects: 0
    steps:
    - name: deploy
      apply:
        count: ${{ params.deployments }}
        object:
          apiVersion: apps/v1
          kind: Deployment
          metadata:
            name: web-${{ iteration }}-${{ index }}
          spec:
            replicas: ${{ params.replicas }}
            progressDeadlineSeconds: 86400 # a large run can queue for longer than the default
            selector:
              matchLabels:
                app: web-${{ iteration }}-${{ index }}
            template:
              metadata:
                labels:
                  app: web-${{ iteration }}-${{ index }}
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
        podsReady: ${{ params.deployments * params.replicas }}
    - name: remove
      delete: {target: deploy}
