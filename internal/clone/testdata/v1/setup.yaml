apiVersion: v1
kind: Namespace
metadata:
  name: queue
spec: {}
---
apiVersion: v1
kind: Namespace
metadata:
  labels:
    team: shop
  name: shop
spec: {}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: web
  namespace: shop
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: high
value: 1000
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: queue
value: 50
---
apiVersion: node.k8s.io/v1
handler: stand-in
kind: RuntimeClass
metadata:
  name: kata
overhead:
  podFixed:
    cpu: 250m
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: web
  namespace: shop
spec:
  minAvailable: 1
  selector:
    matchLabels:
      app: web
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: gp3
provisioner: ebs.csi.aws.com
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: v1
kind: PersistentVolume
metadata:
  name: shop.data-db-0
spec:
  accessModes:
  - ReadWriteOnce
  capacity:
    storage: 10Gi
  claimRef:
    name: data-db-0
    namespace: shop
  hostPath:
    path: /nonexistent
  nodeAffinity:
    required:
      nodeSelectorTerms:
      - matchExpressions:
        - key: kubernetes.io/hostname
          operator: In
          values:
          - general-eu-west-1a-1
  storageClassName: gp3
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: data-db-0
  namespace: shop
spec:
  accessModes:
  - ReadWriteOnce
  resources:
    requests:
      storage: 10Gi
  storageClassName: gp3
  volumeName: shop.data-db-0
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: gpu
  namespace: shop
spec:
  spec:
    devices:
      requests:
      - exactly:
          deviceClassName: gpu.example.com
          selectors:
          - cel:
              expression: device.attributes['gpu.example.com'].model == '$${{ big }}'
        name: gpu
