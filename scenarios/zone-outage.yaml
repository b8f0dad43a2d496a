apiVersion: scalesim/v1
kind: Scenario
metadata:
  name: zone-outage
  description: Take one of three zones down, and require its pods to recover in the others
params:
  nodesPerZone: 10
  podsPerNode: 10
  # Room for more pods on each node. Recovery needs half of podsPerNode.
  sparePerNode: ${{ (params.podsPerNode + 1) / 2 }}
  timeout: 80s
cluster:
  nodeGracePeriod: 8s
  defaultToleration: 2s
nodes:
- name: general
  count: ${{ 3 * params.nodesPerZone }}
  resources:
    cpu: ${{ params.podsPerNode + params.sparePerNode }}
  topology:
  - {label: topology.kubernetes.io/zone, count: 3}
steps:
- name: deploy
  apply:
    object:
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: web
      spec:
        replicas: ${{ 3 * params.nodesPerZone * params.podsPerNode }}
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
                requests: {cpu: 1}
            topologySpreadConstraints:
            - topologyKey: topology.kubernetes.io/zone
              maxSkew: 1
              whenUnsatisfiable: DoNotSchedule
              # Otherwise the zone that is down would still be owed its share.
              nodeTaintsPolicy: Honor
              labelSelector:
                matchLabels:
                  app: web
  expect:
    podsReady: ${{ 3 * params.nodesPerZone * params.podsPerNode }}
- name: outage
  failNodes: {domain: topology.kubernetes.io/zone}
  timeout: ${{ params.timeout }}
  limits:
    detection: 40s
    availability: ">= 60%"
- name: heal
  healNodes: {target: outage}
