apiVersion: example.com/v1
kind: Widget
metadata: {name: widget}
# With no pods, an audit costs half as much.
spec: {replicas: 0}
