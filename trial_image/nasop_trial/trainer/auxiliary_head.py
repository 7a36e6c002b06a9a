"""A second classifier partway up a network, which only helps it to train."""

from torch import Tensor, nn

from nasop_trial.model import Network


class WithAuxiliaryHead(nn.Module):
    """Gives the network's outputs and the head's. The head is that of DARTS for CIFAR."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        tap = network.graph.last_reduction
        assert tap
        self.network, self._tap = network, network.graph.nodes.index(tap)
        self.head = nn.Sequential(
            *(nn.ReLU(), nn.AdaptiveAvgPool2d(2)),
            *(nn.Conv2d(tap.shape[0], 128, 1, bias=False), nn.BatchNorm2d(128), nn.ReLU()),
            *(nn.Conv2d(128, 768, 2, bias=False), nn.BatchNorm2d(768), nn.ReLU()),
            *(nn.Flatten(), nn.Linear(768, network.graph.output_shape[0])),
        ).to(next(network.parameters()).device)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        tapped: list[Tensor] = []
        with self.network.layers[self._tap].register_forward_hook(lambda *io: tapped.append(io[2])):
            outputs = self.network(x)
        return outputs, self.head(tapped[0])
