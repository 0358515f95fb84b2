# Not run: see docs/clusters.md. It expects the image of the Dockerfile beside it, a volume claim `workspaces`
# with a workspace in `venue`, and a secret `balldistill` with the AWS_ and MLFLOW_ variables.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: balldistill-venue
spec:
  entrypoint: python -m pipelines.job_entry /shared/venue
  backoffLimit: 2  # a new attempt goes on from what the last one finished
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    authOptions: {mode: token}
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          containers:
            - name: head
              image: balldistill
              envFrom: &keys [{secretRef: {name: balldistill}}]
              resources: {limits: {cpu: "4", memory: 16Gi}}
              volumeMounts: [{name: workspaces, mountPath: /shared}]
          volumes: [{name: workspaces, persistentVolumeClaim: {claimName: workspaces}}]
    workerGroupSpecs:
      - groupName: gpus
        replicas: 4
        minReplicas: 4
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: balldistill
                envFrom: *keys
                resources: {limits: {cpu: "8", memory: 48Gi, nvidia.com/gpu: "1", ephemeral-storage: 300Gi}}
