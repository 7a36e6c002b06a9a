# Differentiable search on CIFAR-10, and then the derived cell trained in full.
# It needs a cluster with GPUs. It has never run on one, so its accuracy and cost are unmeasured.
apiVersion: nasop.dev/v1alpha1
kind: NASExperiment
metadata:
  name: cifar10-darts
spec:
  objectives:
    - {metric: val_accuracy, direction: maximize}
  constraints:
    - {metric: parameters, max: 4500000}  # of the retrained network
  parameters: {cells: 8, channels: 16}
  model:
    layers:
      - darts: {cells: {param: cells}, channels: {param: channels}}
      - globalAvgPool: {}
      - dense: {units: 10}
  data: {name: CIFAR10, validation: 2500}
  training:
    epochs: 50
    batchSize: 64
    optimizer: {name: SGD, lr: 0.025, momentum: 0.9, weightDecay: 3e-4}
    schedule: {name: cosine, minLr: 0.001}
    clipNorm: 5
  search:
    algorithm: darts
    settings: {mixing: softmax}  # or gumbel
  budget: {gpuHours: 24}
  trial:
    resources: {cpu: 2, memory: 12Gi, gpu: 1}
    requireGpu: true
  retrain:
    top: 1
    parameters: {cells: 20, channels: 36}
    training:
      epochs: 600
      batchSize: 96
      optimizer: {name: SGD, lr: 0.025, momentum: 0.9, weightDecay: 3e-4}
      augment: {crop: 4, flip: true, cutout: 16}
      dropPath: 0.2
      auxiliaryWeight: 0.4
    budget: {parallel: 1, gpuHours: 60}
