apiVersion: apps/v1
kind: Deployment
metadata:
  name: web-${{ index }}
spec:
  replicas: ${{ params.n }}
  template:
    metadata:
      labels: ${{ params.labels }}
      annotations: {copy-0: kept, "is-${{ index }}": "${{ string(index) }}"}
    spec:
      containers:
      - name: web
        command: [sh, -c, 'echo ${HOME} $(POD) {{ go }} $${{ literal }}']
