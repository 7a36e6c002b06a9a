"""What picks a supernet's options, and learns which are good. It lives on the CPU."""

import math
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from nasop.api import one_shot
from nasop.api.training import Optimizer
from nasop.protocol import Metrics
from nasop.search.policy import HIDDEN, Mixture, Policy, Recurrent, Uniform, rival_mask
from nasop.space.cells import CellSpace
from nasop.space.shared import Path, SharedSpace
from nasop_trial.model import Gates
from nasop_trial.trainer.optimizers import make_optimizer
from nasop_trial.trainer.process_group import ProcessGroup

Draws = np.random.RandomState  # the same on every rank
# The supernet's loss with these gates on a batch that the weights never train on, and its reward.
Probe = Callable[[Gates], tuple[Tensor, Tensor]]
Costs = dict[str, Any] | None  # of the edges, if latency counts; see nasop.cost.edges

LATENCY_POWER = 0.6  # as in FBNet


def gates_of(space: SharedSpace, path: Path) -> Gates:
    return Counter(space.gates(path))


class Controller(nn.Module):
    """This one draws single paths uniformly, and learns nothing."""

    def __init__(self, space: SharedSpace) -> None:
        super().__init__()
        self.space = space
        self.policy: Policy = Uniform(space, {})

    def gates(self, draws: Draws) -> Gates:
        """For a step of the weights."""
        return gates_of(self.space, self.policy.draw(draws.random_sample).path)

    def typical_gates(self) -> Gates:
        """For validation."""
        return self.gates(Draws(0))

    def learn(self, probe: Probe, draws: Draws, group: ProcessGroup) -> None:
        pass

    def metrics(self) -> Metrics:
        return {}

    def state(self) -> dict[str, Any]:
        """What resuming needs besides the policy."""
        return {}

    def restore(self, policy: Policy, state: dict[str, Any]) -> None:
        pass


class _Learning(Controller):
    def _begin(self, policy: type[Policy], optimizer: dict[str, Any]) -> None:
        """The policy's arrays are views of the parameters, so it follows them."""
        self.policy = policy(
            self.space, {k: p.detach().numpy() for k, p in self.named_parameters()}
        )
        self._optimizer = make_optimizer(Optimizer(**optimizer), list(self.parameters()))

    def state(self) -> dict[str, Any]:
        return self._optimizer.state()

    def restore(self, policy: Policy, state: dict[str, Any]) -> None:
        self.load_state_dict({name: torch.from_numpy(a) for name, a in policy.arrays.items()})
        self._optimizer.restore(state)


class Differentiable(_Learning):
    """First-order DARTS. With Gumbel noise it is SNAS (Xie et al. 2019)."""

    def __init__(
        self,
        space: SharedSpace,
        settings: one_shot.Darts,
        device: torch.device,
        costs: Costs = None,
    ) -> None:
        super().__init__(space)
        self._settings, self._device, self._costs = settings, device, costs
        self._is_gate = torch.from_numpy(rival_mask(space))
        self.logits = nn.Parameter(1e-3 * torch.randn(self._is_gate.shape))
        self._begin(
            Mixture, {"lr": settings.learning_rate, "betas": (0.5, 0.999), "weightDecay": 1e-3}
        )

    @torch.no_grad()
    def gates(self, draws: Draws) -> Gates:
        return self._mixed(draws)

    @torch.no_grad()
    def typical_gates(self) -> Gates:
        return self._mixed(None)

    def learn(self, probe: Probe, draws: Draws, group: ProcessGroup) -> None:
        loss, _ = probe(self._mixed(draws))
        if self._costs:
            slowness = (self.expected_latency() / self._costs["mean"]).clamp(min=1e-3)
            loss = loss + self._settings.latency_weight * slowness.to(loss.device) ** LATENCY_POWER
        [gradient] = torch.autograd.grad(loss, self.logits)  # which spares those of the weights
        gradient = group.mean(gradient)
        self._optimizer.step(lambda: (self.logits * gradient).sum(), lambda: None)

    def expected_latency(self) -> Tensor:
        assert self._costs
        shares = self._shares(self.logits)
        expected: Tensor = self._costs["mean"] + (shares * torch.tensor(self._costs["edges"])).sum()
        return expected

    def metrics(self) -> Metrics:
        return {"expected_latency": self.expected_latency().item()} if self._costs else {}

    def _mixed(self, draws: Draws | None) -> Gates:
        space, logits = self.space, self.logits.clone()
        if draws and self._settings.mixing == "gumbel":
            logits += torch.from_numpy(draws.gumbel(size=logits.shape))
        shares = self._shares(logits)
        if isinstance(space, CellSpace) and space.kind == "rnn":
            # The mean of a node's links, as a sum would grow with every step.
            shares = shares / torch.tensor([[node] for _, _, node in space.links])
        return dict(zip(space.places, shares[self._is_gate].to(self._device).unbind(), strict=True))

    def _shares(self, logits: Tensor) -> Tensor:
        scaled = logits / self._settings.temperature
        return scaled.masked_fill(~self._is_gate, -math.inf).softmax(1)


class Reinforced(_Learning):
    """ENAS: an LSTM that chooses option after option, trained by REINFORCE."""

    def __init__(self, space: SharedSpace, settings: one_shot.Enas) -> None:
        super().__init__(space)
        self._settings, self._allowed = settings, torch.tensor(space.allowed)
        options = self._allowed.shape[1]
        self.embedding = nn.Embedding(options + 1, HIDDEN)  # the first stands for the start
        self.lstm = nn.LSTM(HIDDEN, HIDDEN)
        self.head = nn.Linear(HIDDEN, options)
        for parameter in self.parameters():
            nn.init.uniform_(parameter, -0.1, 0.1)
        self._begin(Recurrent, {"lr": settings.learning_rate})
        self._baseline = [0.0, 0.0]  # the decayed sums of the rewards, and of their weights

    def typical_gates(self) -> Gates:
        return gates_of(self.space, self.policy.strongest(1)[0].path)

    def forward(self, path: Path) -> tuple[Tensor, Tensor]:
        """The logarithm of the path's chance, and the mean entropy of its choices."""
        options = torch.tensor([self.space.option_of(*each) for each in enumerate(path)])
        hidden, _ = self.lstm(self.embedding(nn.functional.pad(options[:-1] + 1, (1, 0))))
        logits = self.head(hidden).masked_fill(~self._allowed, -math.inf)
        choices = torch.distributions.Categorical(logits=logits)
        return choices.log_prob(options).sum(), choices.entropy().mean()  # type: ignore[no-untyped-call]

    def learn(self, probe: Probe, draws: Draws, group: ProcessGroup) -> None:
        path, decay = self.policy.draw(draws.random_sample).path, self._settings.baseline_decay
        with torch.no_grad():
            reward = float(group.mean(probe(gates_of(self.space, path))[1].cpu()))
        if not math.isfinite(reward):  # a path may overflow where the others do not
            return
        total, weight = self._baseline
        advantage = reward - total / weight if weight else 0.0
        self._baseline = [decay * total + reward, decay * weight + 1]
        log_chance, entropy = self(path)
        loss = -advantage * log_chance - self._settings.entropy * entropy
        self._optimizer.step(lambda: loss, lambda: None)

    def state(self) -> dict[str, Any]:
        return super().state() | {"baseline": self._baseline}

    def restore(self, policy: Policy, state: dict[str, Any]) -> None:
        super().restore(policy, state)
        self._baseline = state["baseline"]


def make_controller(
    space: SharedSpace, settings: one_shot.OneShot, device: torch.device, costs: Costs = None
) -> Controller:
    if isinstance(settings, one_shot.Darts):
        return Differentiable(space, settings, device, costs)
    return Reinforced(space, settings) if isinstance(settings, one_shot.Enas) else Controller(space)
