apiVersion: apps/v1
kind: Deployment
metadata:
  name: huge
  namespace: shop
spec:
  replicas: 1
  selector:
    matchLabels:
      app: huge
  template:
    metadata:
      labels:
        app: huge
    spec:
      containers:
      - image: example.com/stand-in
        name: main
        resources:
          requests:
            cpu: "100"
      terminationGracePeriodSeconds: 1
