# indexed-job.yaml
# kubectl create secret generic train --from-literal=token="$(openssl rand -hex 32)"
# kubectl apply -f indexed-job.yaml
apiVersion: v1
kind: Service
metadata:
  name: train
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    job-name: train
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  completionMode: Indexed
  completions: 3
  parallelism: 3
  backoffLimit: 3
  # heeler has used up its restarts when it exits with a worker's code. Only lost pods are replaced.
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions:
          - type: DisruptionTarget
      - action: FailJob
        onExitCodes:
          operator: NotIn
          values: [137, 143]
  template:
    spec:
      subdomain: train
      restartPolicy: Never
      terminationGracePeriodSeconds: 60
      containers:
        - name: train
          image: your-image
          command: [heeler, run, --hang-timeout, auto, --max-restarts, "3", train.py]
          env:
            # Kubernetes does not tell a pod the number of completions.
            - name: PET_NNODES
              value: "3"
            - name: PET_NPROC_PER_NODE
              value: "2"
            - name: HEELER_TOKEN
              valueFrom:
                secretKeyRef: {name: train, key: token}
