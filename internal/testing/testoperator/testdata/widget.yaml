apiVersion: example.com/v1
kind: Widget
metadata:
  name: widget-${{ index }}
spec:
  replicas: 3
