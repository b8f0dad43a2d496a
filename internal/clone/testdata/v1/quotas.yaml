apiVersion: v1
kind: ResourceQuota
metadata:
  name: cpu
  namespace: shop
spec:
  hard:
    requests.cpu: "500"
