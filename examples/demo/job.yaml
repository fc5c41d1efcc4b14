# Teaches a sentence encoder's embeddings to tell how positive a word is: handcar run -f job.yaml
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainingRuntime
metadata:
  name: demo
  annotations:
    handcar.dev/packages: |
      numpy
      onnxruntime
      tokenizers>=1,<2
      vaderSentiment==3.3.2
spec:
  template:
    spec:
      replicatedJobs:
        - name: dataset-initializer
          template:
            metadata:
              labels:
                trainer.kubeflow.org/trainjob-ancestor-step: dataset-initializer
            spec:
              template:
                spec:
                  containers:
                    - name: dataset-initializer
                      command: [python, prepare.py]
        - name: node
          template:
            metadata:
              labels:
                trainer.kubeflow.org/trainjob-ancestor-step: trainer
            spec:
              template:
                spec:
                  containers:
                    - name: node
                      command: [python, train.py]
---
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  generateName: demo-
  annotations:
    handcar.dev/project: . # this folder, and not the whole repository
spec:
  runtimeRef:
    kind: TrainingRuntime
    name: demo
  initializer:
    model:
      storageUri: hf://Xenova/all-MiniLM-L6-v2
      env:
        - name: IGNORE_PATTERNS # the quantised copies
          value: onnx/model_*
