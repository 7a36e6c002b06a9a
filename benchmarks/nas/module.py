"""A user's module with choices of layers, depth and width. It predicts a text's next character."""

from torch import nn

from nasop_trial.nn import LayerChoice, Repeat, ValueChoice

UNITS = 32


class Past(nn.Module):
    """A convolution over each character and those before it."""

    def __init__(self, kernel, dilation=1, groups=1):
        super().__init__()
        self.pad = nn.ConstantPad1d(((kernel - 1) * dilation, 0), 0.0)
        self.conv = nn.Conv1d(UNITS, UNITS, kernel, dilation=dilation, groups=groups)

    def forward(self, x):
        return self.conv(self.pad(x.transpose(1, 2))).transpose(1, 2)


class Block(nn.Module):
    def __init__(self, index):
        super().__init__()
        mixers = {"none": nn.Identity(), "conv2": Past(2), "conv4": Past(4), "far": Past(2, 4)}
        self.mix = nn.Sequential(nn.LayerNorm(UNITS), LayerChoice(mixers, label=f"mix{index}"))
        width = ValueChoice([16, 48, 96], label=f"width{index}")
        activations = {"relu": nn.ReLU(), "tanh": nn.Tanh()}
        self.dense = nn.Sequential(
            nn.LayerNorm(UNITS),
            nn.Linear(UNITS, width),
            LayerChoice(activations, label=f"activation{index}"),
            nn.Linear(width, UNITS),
        )

    def forward(self, x):
        x = x + self.mix(x)
        return x + self.dense(x)


def network(outputs):
    blocks = Repeat(Block, (1, 4), label="depth")
    ends = nn.LayerNorm(UNITS), nn.Linear(UNITS, outputs)
    return nn.Sequential(nn.Embedding(outputs, UNITS), blocks, *ends)
