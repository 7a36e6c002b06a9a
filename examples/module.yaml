# Weight sharing on your own module: its layers, depth and width, within 12,000 parameters.
apiVersion: nasop.dev/v1alpha1
kind: NASExperiment
metadata:
  name: module
spec:
  objectives:
    - {metric: val_accuracy, direction: maximize}
  constraints:
    - {metric: parameters, max: 12000}
  model: {factory: "net:make"}
  data: {name: digits}
  training:
    epochs: 10
    batchSize: 32
    optimizer: {name: Adam, lr: 0.005}
  search: {algorithm: singlePath}
  budget: {trials: 20}
  retrain: {top: 3}
  trial:
    files:
      net.py: |
        from torch import nn

        from nasop_trial.nn import LayerChoice, Repeat, ValueChoice


        def block(c, index):
            candidates = {
                "conv3": nn.Conv2d(c, c, 3, padding=1),
                "conv1": nn.Conv2d(c, c, 1),
                "pool": nn.MaxPool2d(3, stride=1, padding=1),
            }
            layer = LayerChoice(candidates, label=f"mix{index}")
            return nn.Sequential(layer, nn.BatchNorm2d(c), nn.ReLU())


        def make(outputs):
            c = ValueChoice([4, 8, 16], label="channels")
            body = Repeat(lambda index: block(c, index), depth=(1, 3), label="depth")
            return nn.Sequential(nn.Conv2d(1, c, 1), body, nn.Flatten(), nn.Linear(c * 64, outputs))
