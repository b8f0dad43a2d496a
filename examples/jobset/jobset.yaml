apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: train-${{ index }}
spec:
  replicatedJobs:
  - name: workers
    replicas: ${{ params.jobs }}
    template:
      spec:
        parallelism: ${{ params.pods }}
        completions: ${{ params.pods }}
        template:
          spec:
            containers:
            - name: worker
              image: example.com/worker
              resources:
                requests: {cpu: 1}
