apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: sentiment
spec:
  predictor:
    enableServiceLinks: false
    model:
      runtime: brine
      modelFormat:
        name: pytorch
      protocolVersion: v2
      storageUri: pvc://brine-models/sentiment
      resources:
        limits:
          nvidia.com/gpu: 1
