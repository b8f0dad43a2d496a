apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: agent
  namespace: kube-system
spec:
  selector:
    matchLabels:
      app: agent
  template:
    metadata:
      labels:
        app: agent
    spec:
      containers:
      - image: example.com/stand-in
        name: main
        ports:
        - containerPort: 9100
          hostPort: 9100
      tolerations:
      - operator: Exists
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: etcd-stand-in
  namespace: kube-system
spec:
  selector:
    matchLabels:
      clone.scalesim/stand-in: etcd-stand-in
  template:
    metadata:
      labels:
        clone.scalesim/stand-in: etcd-stand-in
    spec:
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: kubernetes.io/hostname
                operator: In
                values:
                - general-eu-west-1a-0
      containers:
      - image: example.com/stand-in
        name: main
        resources:
          requests:
            cpu: "1"
            memory: 1Gi
      priorityClassName: system-node-critical
      tolerations:
      - operator: Exists
