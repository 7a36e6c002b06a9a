# An LSTM controller learns to draw cells for CIFAR-10, and its best three are trained in full.
# It needs a cluster with GPUs. It has never run on one, so its accuracy and cost are unmeasured.
apiVersion: nasop.dev/v1alpha1
kind: NASExperiment
metadata:
  name: cifar10-enas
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
    epochs: 200
    batchSize: 128
    optimizer: {name: SGD, lr: 0.05, momentum: 0.9, weightDecay: 3e-4}
    schedule: {name: cosine, minLr: 0.001}
    clipNorm: 5
  search:
    algorithm: enas
    settings: {controllerShare: 0.2, warmUp: 10}
  budget: {trials: 50, gpuHours: 24}
  trial:
    resources: {cpu: 2, memory: 12Gi, gpu: 1}
    requireGpu: true
  retrain:
    top: 3
    parameters: {cells: 20, channels: 36}
    training:
      epochs: 600
      batchSize: 96
      optimizer: {name: SGD, lr: 0.025, momentum: 0.9, weightDecay: 3e-4}
      augment: {crop: 4, flip: true, cutout: 16}
      dropPath: 0.2
      auxiliaryWeight: 0.4
    budget: {parallel: 3, gpuHours: 180}
