"""A user's modules for the digits, with choices inside."""

from torch import nn

from nasop_trial.nn import InputChoice, LayerChoice, Repeat, ValueChoice


class Net(nn.Module):
    def __init__(self, outputs=10, hidden=16):
        super().__init__()
        c = ValueChoice([2, 4, 6], label="channels")
        kernel = ValueChoice([1, 3], label="kernel")
        self.stem = nn.Sequential(nn.Conv2d(1, c, kernel, padding=kernel // 2), nn.BatchNorm2d(c))
        self.body = Repeat(lambda i: self._block(c, f"mix{i}"), (1, 2), label="depth")
        self.pick = InputChoice(2, label="source")
        self.hidden, self.last = nn.Linear(c * 64, hidden), nn.Linear(hidden, outputs)
        self.features = c * 64

    def _block(self, c, label):
        candidates = {"conv3": nn.Conv2d(c, c, 3, padding=1), "skip": nn.Identity()}
        return nn.Sequential(LayerChoice(candidates, label=label), nn.ReLU(inplace=False))

    def forward(self, x):
        x = self.stem(x)
        x = self.pick([self.body(x), x])
        return self.last(self.hidden(x.view(-1, self.features)).relu())


def small():
    wide = nn.Sequential(nn.Linear(16, 256), nn.ReLU(), nn.Linear(256, 16))
    middle = LayerChoice({"skip": nn.Identity(), "tanh": nn.Tanh(), "wide": wide}, label="middle")
    return nn.Sequential(nn.Flatten(), nn.Linear(64, 16), middle, nn.Linear(16, 10))


def perceptron(widths, outputs):
    layers = [nn.Flatten()]
    for before, after in zip([64, *widths], [*widths, outputs], strict=True):
        layers += [nn.Linear(before, after), nn.ReLU()]
    return nn.Sequential(*layers[:-1])
