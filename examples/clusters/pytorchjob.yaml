# kubectl create secret generic train --from-literal=token="$(openssl rand -hex 32)"
# kubectl apply -f pytorchjob.yaml
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: train
spec:
  nprocPerNode: "2"
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      restartPolicy: ExitCode
      template: &pod
        spec:
          terminationGracePeriodSeconds: 60
          containers:
            - name: pytorch
              image: your-image
              command: [heeler, run, --hang-timeout, auto, --max-restarts, "3", train.py]
              env:
                - name: HEELER_TOKEN
                  valueFrom:
                    secretKeyRef: {name: train, key: token}
    Worker:
      replicas: 2
      restartPolicy: ExitCode
      template: *pod
