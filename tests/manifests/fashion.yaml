# A space of the shape and size of DeepArchitect's example, searched briefly on one core a trial.
apiVersion: nasop.dev/v1alpha1
kind: NASExperiment
metadata: {name: clothes}
spec:
  objectives: [{metric: val_accuracy, direction: maximize}]
  data: {name: FashionMNIST, validation: 0.125}
  parameters:
    curve: {choice: [gelu, relu, elu]}
    dropFirst: {choice: [0, 1]}
    withDropout: {choice: [true, false]}
    withNorm: {choice: [true, false]}
  model:
    layers:
      - flatten: {}
      - repeat:
          times: {choice: [1, 2, 4]}
          layers:
            - dense: {units: {choice: [96, 128, 192, 256, 384]}}
            - activation: {param: curve}
            - permutation:
                order: {param: dropFirst}
                layers:
                  - optional: {when: {param: withNorm}, layers: [batchNorm: {}]}
                  - optional:
                      when: {param: withDropout}
                      layers: [dropout: {rate: {choice: [0.05, 0.1, 0.2]}}]
      - dense: {units: 10}
  training:
    optimizer: {name: Adam, lr: 15e-4}  # YAML 1.1 would read this as text
    batchSize: 100
    epochs: 2
  search: {algorithm: random, seed: 3}
  scheduler: {algorithm: asha}
  budget: {trials: 4, parallel: 2}
  trial:
    stopWhen: [{metric: train_accuracy, min: 0.97}]
    resources: {cpu: 1}
