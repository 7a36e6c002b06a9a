# Residual networks for CIFAR-10, on a cluster with GPUs. Four trials share each GPU and its data.
apiVersion: nasop.dev/v1alpha1
kind: NASExperiment
metadata:
  name: cifar10-cnn
spec:
  objectives:
    - {metric: val_accuracy, direction: maximize}
  constraints:
    - {metric: parameters, max: 2000000}  # a larger network is skipped before it books a GPU
  parameters:
    width: {choice: [16, 32, 48, 64]}  # of the first stage; each later one doubles it
    activation: {choice: [relu, silu]}
    separable: {choice: [false, true]}
  model:
    layers:
      - conv: {filters: {param: width}, bias: false}
      - repeat:
          times: 3
          index: stage
          layers:
            - repeat:
                times: {int: [1, 3]}  # drawn for each stage
                index: block
                layers:
                  - residual:
                      layers:
                        - batchNorm: {}
                        - activation: {param: activation}
                        - conv:
                            filters: {expr: "width * 2 ** stage"}
                            # The first block of each later stage halves the image.
                            stride: {expr: "1 + min(stage, 1) * (1 - min(block, 1))"}
                            bias: false
                        - batchNorm: {}
                        - activation: {param: activation}
                        - conv:
                            filters: {expr: "width * 2 ** stage"}
                            kernel: {choice: [3, 5]}  # drawn for each block
                            separable: {param: separable}
                            bias: false
      - batchNorm: {}
      - activation: {param: activation}
      - globalAvgPool: {}
      - dense: {units: 10}
  data: {name: CIFAR10, validation: 5000}
  training:
    epochs: 45
    batchSize: 128
    optimizer:
      name: SGD
      lr: {logUniform: [0.02, 0.3]}
      momentum: 0.9
      nesterov: true
      weightDecay: {logUniform: [1e-4, 2e-3]}
    schedule: cosine
  scheduler: {algorithm: asha, minSteps: 5}
  budget: {trials: 48, parallel: 8, gpuHours: 8}
  trial:
    pack: 4
    reuse: true
    resources: {cpu: 2, memory: 8Gi, gpu: 1}
    requireGpu: true
