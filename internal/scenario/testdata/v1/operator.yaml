apiVersion: apps/v1
kind: Deployment
metadata:
  name: manager
  namespace: system
  annotations: {untouched: "${{ not a template }}"}
