"""The learners of a one-shot search: the supernet, and a sub-network that takes its weights."""

from collections.abc import Callable
from dataclasses import replace
from statistics import fmean
from typing import Any

import torch
from torch import Tensor, nn

from nasop.api.goals import LATENCY
from nasop.api.one_shot import Controlled, Darts, Elastic, OneShot
from nasop.network.genotypes import supernet_space
from nasop.protocol import Metrics, Task
from nasop.search.policy import read_policy
from nasop_trial.errors import Invalid
from nasop_trial.model import Checkpoint, Gates, ModuleSupernet, Network, Sums
from nasop_trial.shuffle import stream
from nasop_trial.trainer.data_loader import Cursor, DataLoader
from nasop_trial.trainer.learner import Learner
from nasop_trial.trainer.process_group import ProcessGroup
from nasop_trial.trainer.supernet.controllers import Draws, make_controller

_ENTROPY_DRAWS = 32
_REWARD_TIMES_PERPLEXITY = 80  # as in ENAS


class _Sharing(Learner):
    needs_all_weights = True

    def __init__(
        self,
        task: Task,
        data: dict[str, Any],
        loader: DataLoader,
        group: ProcessGroup,
        settings: OneShot,
    ) -> None:
        self._settings, self._shared_seed = settings, task.seed
        super().__init__(task, data, loader, group)
        self._network = self.model.network
        self._prepare(task)

    def _prepare(self, task: Task) -> None:
        pass

    @torch.no_grad()
    def _calibrate(self, sums: Sums, tick: Callable[[], None]) -> None:
        """Measures the batch norms anew, as a supernet's statistics are those of all its paths."""
        sampling = replace(self._sampling, max_batches=self._settings.calibration_batches)
        norms = [
            m for m in self._network.modules() if isinstance(m, nn.modules.batchnorm._BatchNorm)
        ]
        momenta = [norm.momentum for norm in norms]
        self._network.eval()
        for norm in norms:
            norm.train().reset_running_stats()
            norm.momentum = None  # a plain mean
        position = 0
        while position < self.loader.epoch_size(sampling):
            chunk = self.loader.chunk(Cursor(sampling, 0, position))
            for inputs, targets in chunk.batches():
                sums.add(self._network(inputs), targets)
                position += len(targets)
                tick()
        for norm, momentum in zip(norms, momenta, strict=True):
            norm.momentum = momentum
        self._network.train()


class Subnet(_Sharing):
    """Its one epoch changes nothing but the statistics of its batch norms."""

    def _prepare(self, task: Task) -> None:
        # An encoder's are large, and are only ever delivered after retraining.
        self.is_worth_saving = self._settings.frozen or not isinstance(self._settings, Elastic)

    @property
    def epochs(self) -> int:
        return 1

    @property
    def is_through_epoch(self) -> bool:
        return True

    def finish_epoch(
        self, tick: Callable[[], None], start_saving: Callable[[], None] = lambda: None
    ) -> Metrics:
        with self._context.active():
            self._calibrate(self._sums, tick)
        return super().finish_epoch(tick, start_saving)


class Supernet(_Sharing):
    """Each step of the weights is followed by one of the controller, on samples of its own."""

    _network: Network | ModuleSupernet

    def _prepare(self, task: Task) -> None:
        settings, loader, group = self._settings, self.loader, self._group
        space = supernet_space(task.config["model"])
        assert space
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(task.seed)  # every rank needs the same
            self.controller = make_controller(
                space, settings, loader.device, task.config.get(LATENCY)
            )
        samples = len(loader.dataset.train.targets)
        share = settings.controller_share if isinstance(settings, Controlled) else 0
        self._held = range(round(samples * (1 - share)), samples)
        if share and min(self._held.start, len(self._held)) < 2 * group.size:
            cause = f"{share} leaves too few of the {samples} samples on one side"
            raise Invalid(f"spec.search.settings.controllerShare: {cause}")
        self._sampling = replace(self._sampling, samples=self._held.start)

    def checkpoint(self) -> Checkpoint:
        plain = super().checkpoint()
        state = plain.state | {"controller": self.controller.state()}
        return replace(plain, state=state, controller=self.controller.policy.to_bytes())

    def restore(self, checkpoint: Checkpoint) -> None:
        super().restore(checkpoint)
        self._load_controller(checkpoint)

    def finish_epoch(
        self, tick: Callable[[], None], start_saving: Callable[[], None] = lambda: None
    ) -> Metrics:
        metrics, draws = super().finish_epoch(tick, start_saving), Draws(0)
        chances = (self.controller.policy.draw(draws.random_sample) for _ in range(_ENTROPY_DRAWS))
        entropy = -fmean(draw.log_chance for draw in chances)
        return metrics | {"controller_entropy": entropy} | self.controller.metrics()

    def _build(self, task: Task) -> Any:
        model = super()._build(task)
        network = model.network
        if not isinstance(network, Network):
            return model
        for node, layer in zip(network.graph.nodes, network.layers, strict=True):
            if node.edge and node.kind == "batchNorm" and isinstance(self._settings, Darts):
                layer.requires_grad_(False)  # its scale would stand in for the edge's gate
        return model

    def _load_controller(self, checkpoint: Checkpoint) -> None:
        own = self.controller.policy
        try:
            if checkpoint.controller is None:
                raise ValueError("that is no supernet's checkpoint")
            policy = read_policy(checkpoint.controller)
            if (policy.algorithm, policy.space) != (own.algorithm, own.space):
                raise ValueError(f"it is that of {policy.algorithm}, for {policy.space}")
        except ValueError as error:
            raise Invalid(f"spec.load: the controller cannot be loaded: {error}") from None
        self.controller.restore(policy, checkpoint.state["controller"])

    def _step(self, inputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        settings = self._settings
        draws = stream("gates", self._shared_seed, self.epoch, self._position)
        self._network.choose(self.controller.gates(draws))
        trained = super()._step(inputs, targets)
        if isinstance(settings, Controlled) and self.epoch >= settings.warm_up:
            held = self.loader.batch(self._sampling, draws.choice(self._held, len(targets)))
            self.controller.learn(lambda gates: self._probe(gates, *held), draws, self._group)
        return trained

    def _probe(self, gates: Gates, inputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        self._network.choose(gates)
        outputs, targets = self._network(self._group.shard(inputs)), self._group.shard(targets)
        loss = self._criterion(outputs, targets)
        if (task := self.model.info.task) == "classification":
            return loss, (outputs.argmax(1) == targets).float().mean()
        return loss, _REWARD_TIMES_PERPLEXITY / loss.exp() if task == "language" else -loss

    def _validate(self, tick: Callable[[], None]) -> Sums:
        statistics = [(buffer, buffer.clone()) for buffer in self._network.buffers()]
        self._network.choose(self.controller.typical_gates())
        self._calibrate(Sums(self.model), tick)
        sums = super()._validate(tick)
        for buffer, saved in statistics:
            buffer.copy_(saved)
        return sums
