apiVersion: apps/v1
kind: StatefulSet
metadata:
  labels:
    clone.scalesim/scale: "true"
  name: db
  namespace: shop
spec:
  replicas: 1
  selector:
    matchLabels:
      app: db
  serviceName: db
  template:
    metadata:
      labels:
        app: db
    spec:
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - preference:
              matchExpressions:
              - key: topology.kubernetes.io/zone
                operator: In
                values:
                - eu-west-1a
            weight: 100
      containers:
      - image: example.com/stand-in
        name: main
        resources:
          requests:
            cpu: "1"
            memory: 1Gi
      terminationGracePeriodSeconds: 1
  volumeClaimTemplates:
  - metadata:
      name: data
    spec:
      accessModes:
      - ReadWriteOnce
      resources:
        requests:
          storage: 10Gi
      storageClassName: gp3
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train-1
  namespace: shop
spec:
  parallelism: 1
  template:
    metadata:
      annotations:
        scalesim/run-time: forever
    spec:
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - preference:
              matchExpressions:
              - key: topology.kubernetes.io/zone
                operator: In
                values:
                - eu-west-1b
            weight: 100
      containers:
      - image: example.com/stand-in
        name: main
        resources:
          requests:
            cpu: "1"
            memory: 1Gi
      resourceClaims:
      - name: gpu
        resourceClaimTemplateName: gpu
      restartPolicy: Never
      terminationGracePeriodSeconds: 1
