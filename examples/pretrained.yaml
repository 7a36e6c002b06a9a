# A pretrained encoder that labels your texts within 4 ms. Name your own table and its columns.
# `nasop profile examples/pretrained.yaml` shows what your machine can do; set the limit by that.
apiVersion: nasop.dev/v1alpha1
kind: NASExperiment
metadata:
  name: intents
spec:
  objectives:
    - {metric: val_accuracy, direction: maximize}
    - {metric: latency, direction: minimize}
  constraints:
    - {metric: latency, max: 4ms}
  hardware: {target: onnxruntime, networks: 30}
  model: {pretrained: sentence-transformers/all-MiniLM-L6-v2}
  data: {path: train.csv, text: text, target: category, sequenceLength: 32}
  search: {algorithm: elastic}
  budget: {trials: 60}
  retrain: {top: 3, training: {optimizer: {lr: 4e-4}}}
