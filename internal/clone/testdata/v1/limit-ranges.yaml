apiVersion: v1
kind: LimitRange
metadata:
  name: small
  namespace: shop
spec:
  limits:
  - defaultRequest:
      cpu: 100m
    type: Container
