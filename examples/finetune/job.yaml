# The same fine-tune as a Kubeflow TrainJob: handcar run -f job.yaml
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  generateName: finetune-
  annotations:
    handcar.dev/project: . # this folder, and not the whole repository
    handcar.dev/with: |
      transformers>=5
      accelerate
spec:
  runtimeRef:
    name: torch-distributed
  initializer:
    model:
      storageUri: hf://distilbert/distilgpt2
    dataset:
      storageUri: data
  trainer:
    command: [python, train.py]
