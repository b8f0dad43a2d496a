{{- $name := include "common.name" . }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels:
spec:
  selector: {matchLabels: {app: {{ $name }} }}
  template:
    metadata: {labels: {app: {{ $name }} }}
    spec: {containers: [{name: main, image: "example.com/web:1"}]}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: {{ .Release.Name }} }}
