# Multilayer perceptrons for Fashion-MNIST, on a cluster with GPUs: four trials at once, one GPU each.
# Without GPUs, remove `gpu: 1`: on a cluster the trials would wait for one, and elsewhere fail.
apiVersion: nasop.dev/v1alpha1
kind: NASExperiment
metadata:
  name: fashion
spec:
  objectives:
    - {metric: val_accuracy, direction: maximize}
  constraints:
    - {metric: parameters, max: 1000000}  # a larger network is skipped before it books a GPU
  parameters:
    width: {choice: [256, 384, 512, 768]}
    taper: {choice: [1, 2]}  # each block is this many times narrower than the one before
    activation: {choice: [relu, elu, gelu]}
    normalize: {choice: [true, false]}
    dropout: {uniform: [0, 0.4, 0.1]}
  model:
    layers:
      - flatten: {}
      - repeat:
          times: {int: [1, 4]}
          index: i
          layers:
            - dense: {units: {expr: "width // taper ** i"}}
            - optional:
                when: {param: normalize}
                layers:
                  - batchNorm: {}
            - activation: {param: activation}
            - dropout: {rate: {param: dropout}}
      - dense: {units: 10}
  data: {name: FashionMNIST, validation: 10000}
  training:
    epochs: 18
    batchSize: 256
    optimizer:
      name: AdamW
      lr: {logUniform: [2e-4, 1e-2]}
      weightDecay: {logUniform: [1e-4, 1e-1]}
    schedule: cosine
  scheduler: {algorithm: asha, minSteps: 2}
  budget: {trials: 40, parallel: 4, gpuHours: 2}
  trial:
    resources: {cpu: 1, memory: 4Gi, gpu: 1}
    requireGpu: true
