password: first
old: true
back: {enabled: true}
extra:
- {apiVersion: v1, kind: ConfigMap, metadata: {name: indented, labels: {app.kubernetes.io/managed-by: me}}, data: {a: b}}
