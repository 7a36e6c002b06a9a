# A grid of named parameters, each of which every block cites.
apiVersion: nasop.dev/v1alpha1
kind: NASExperiment
metadata: {name: blocks}
spec:
  objectives: [{metric: val_loss, direction: minimize}]
  data: {name: FashionMNIST, validation: 5000}
  parameters:
    blocks: {choice: [1, 3]}
    curve: {choice: [elu, gelu]}
    drop: {choice: [0.1, 0.3]}
    width: {choice: [48, 96, 192]}
  model:
    layers:
      - flatten: {}
      - repeat:
          times: {param: blocks}
          layers:
            - dense: {units: {param: width}}
            - batchNorm: {}
            - activation: {param: curve}
            - dropout: {rate: {param: drop}}
      - dense: {units: 10}
  training: {epochs: 1, batchSize: 200, optimizer: {name: Adam, lr: 2e-3}}
  search: {algorithm: grid}
  budget: {trials: 24, parallel: 2}
  trial: {resources: {cpu: 1}}
