apiVersion: apps/v1
kind: ReplicaSet
metadata:
  name: kafka-stand-in
  namespace: queue
spec:
  replicas: 1
  selector:
    matchLabels:
      clone.scalesim/stand-in: kafka-stand-in
  template:
    metadata:
      labels:
        clone.scalesim/stand-in: kafka-stand-in
    spec:
      containers:
      - image: example.com/stand-in
        name: main
        resources:
          requests:
            cpu: "1"
            memory: 1Gi
      priorityClassName: queue
      runtimeClassName: kata
---
apiVersion: apps/v1
kind: Deployment
metadata:
  labels:
    clone.scalesim/scale: "true"
  name: web
  namespace: shop
spec:
  replicas: 3
  selector:
    matchLabels:
      app: web
  template:
    metadata:
      labels:
        app: web
    spec:
      containers:
      - image: example.com/stand-in
        name: web
        resources:
          requests:
            cpu: "1"
      - image: example.com/stand-in
        name: proxy
        resources:
          requests:
            cpu: 500m
      priorityClassName: high
      serviceAccountName: web
      terminationGracePeriodSeconds: 1
