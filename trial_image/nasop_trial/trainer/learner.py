"""One trial's model and all that changes as it trains. It does no I/O."""

import math
import random
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from nasop.api.training import Augment, fit_training, parse_training
from nasop.network import smallest_batch
from nasop.network.genotypes import supernet_space
from nasop.protocol import Metrics, Start, Task
from nasop_trial.data import class_weights
from nasop_trial.errors import Diverged, Invalid
from nasop_trial.model import (
    Checkpoint,
    Model,
    Network,
    Sums,
    build_model,
    class_metrics,
    factory_of,
    measure,
    score,
    training_loss,
)
from nasop_trial.trainer.data_loader import Chunk, Cursor, DataLoader, Sampling
from nasop_trial.trainer.device import DeviceContext
from nasop_trial.trainer.inheritance import inherit
from nasop_trial.trainer.process_group import ProcessGroup
from nasop_trial.trainer.schedules import learning_rate
from nasop_trial.trainer.train_step import Loss, TrainStep
from nasop_trial.trainer.without_mkl import avoid_mkl, is_mkl_slow
from nasop_trial.user_code import import_named

_CIFAR_AUGMENT = Augment(crop=4, flip=True)
# Between the seeds of two ranks. The CPU's generator reads only the low 32 bits of a seed.
_RANK_STRIDE = 0x9E3779B1


class Learner:
    """`data` is the manifest's. Raises SpecError or Invalid."""

    needs_all_weights = False  # of a checkpoint that it starts from
    is_worth_saving = True
    reports_class_metrics = False

    def __init__(
        self, task: Task, data: dict[str, Any], loader: DataLoader, group: ProcessGroup
    ) -> None:
        self.loader, self._config, self._group = loader, task.config, group
        self.training = training = fit_training(
            parse_training(task.config.get("training")), loader.dataset.info
        )
        if group.size > 1 and training.optimizer.name == "LBFGS":
            # It goes by the loss, so ranks would make different numbers of passes and hang.
            raise Invalid("spec.training.optimizer: LBFGS cannot train with trial.workers above 1")
        self._seed = (task.seed + group.rank * _RANK_STRIDE) % 2**64
        self._context = DeviceContext(loader.device, self._seed)
        self._size: Metrics = {}
        self.epoch = 0  # whole epochs done
        self._position = 0  # samples done in the next one
        with self._context.active():
            self.model = self._build(task)
            self._class_weights = self._weigh_classes()
            self._criterion = training_loss(str(training.loss), self._class_weights)
            hooks = task.config["model"].get("hooks")
            hooks = hooks and import_named(hooks, "spec.model.hooks")()
            is_supernet = supernet_space(task.config["model"]) is not None
            self._train_step = TrainStep(
                self.model,
                training,
                hooks,
                group,
                self._context.stream,
                is_supernet,
                self._student(),
            )
            self._sums = Sums(self.model)
        is_cifar = str(data.get("name")).startswith("CIFAR")
        self._sampling = Sampling(
            order=(data.get("seed", 0), task.repeat),
            shuffle=training.shuffle,
            batch_size=training.batch_size,
            smallest_batch=self._smallest_batch(),
            max_batches=training.max_steps,
            augment=training.augment or (_CIFAR_AUGMENT if is_cifar else Augment()),
            normalize=training.normalize,
        )

    @property
    def epochs(self) -> int:
        return self.training.epochs

    @property
    def cursor(self) -> Cursor:
        return Cursor(self._sampling, self.epoch, self._position)

    @property
    def is_through_epoch(self) -> bool:
        return self._position >= self.loader.epoch_size(self._sampling)

    def train(self, chunk: Chunk) -> None:
        self._seed_user_code(self._seed, self.epoch, self._position)
        with self._context.active(chunk.inputs, chunk.targets):
            if self.training.drop_path and isinstance(network := self.model.network, Network):
                network.drop_paths(self.training.drop_path * self.epoch / self.epochs)
            trained: list[tuple[Tensor, Tensor]] = []
            size = self.loader.epoch_size(self._sampling)
            for batch in chunk.batches():
                middle = (self._position + len(batch[1]) / 2) / size
                self._train_step.set_lr(self._learning_rate(self.epoch + middle))
                trained.append(self._step(*batch))
                self._position += len(batch[1])
                if self.model.info.task == "language":  # whose logits are too many to keep
                    outputs, targets = trained.pop()
                    self._sums.add(outputs.float(), targets)
            if trained:
                outputs, targets = map(torch.cat, zip(*trained, strict=True))
                self._sums.add(outputs.float(), targets)

    def finish_epoch(
        self, tick: Callable[[], None], start_saving: Callable[[], None] = lambda: None
    ) -> Metrics:
        """Raises Diverged. Only the first rank gets any metrics.

        Validating changes nothing that a checkpoint holds, so `start_saving` is called before it.
        """
        group, training = self._group, self.training
        self._seed_user_code(self._seed, self.epoch, self._position)
        with self._context.active():
            group.broadcast(self.model.buffers())
            metrics = self._means("train", self._sums, training.loss, self.epoch + 1)
            self._sums.values.zero_()
        self.epoch, self._position = self.epoch + 1, 0
        start_saving()
        random_state = self._context.random_state()
        with self._context.active():
            sums = self._validate(tick)
            metrics |= self._means("val", sums, training.validation_loss, self.epoch)
            metrics |= self._class_metrics(sums) if self.reports_class_metrics else {}
        self._context.restore(random_state)
        return metrics | self._size

    def checkpoint(self) -> Checkpoint:
        """All ranks must ask. Raises Diverged rather than give one not worth resuming from."""
        states = {name: self._group.gather(s) for name, s in self._context.random_state().items()}
        with self._context.active():
            self._group.reduce_sum(self._sums.values)
            _check_finite("train", self._sums, self.epoch + 1)  # which waits for the CUDA stream
            state = {
                "epoch": self.epoch,
                "position": self._position,
                "sums": self._sums.values.tolist(),
                "random": states,
                **self._train_step.state(),
            }
        dataset, names = self.loader.dataset, self.loader.dataset.names
        if self.reports_class_metrics and dataset.positive is not None:
            names = names | {"positive": names["classes"][dataset.positive]}
        return Checkpoint(
            config=self._config,
            info=dataset.info,
            names=names,
            weights=self.model.state_dict(),
            state=state,
        )

    def restore(self, checkpoint: Checkpoint) -> None:
        with self._context.active():
            self.model.load_state_dict(checkpoint.weights)
        self._restore_trainer(checkpoint.state)

    def start_from(self, checkpoint: Checkpoint, start: Start) -> str:
        """Takes parts of another trial's checkpoint, and says what it took. Raises Invalid."""
        taken = list(start.parts)
        if "weights" in start.parts:
            with self._context.active():
                found, layers = inherit(self.model, checkpoint)
            taken[taken.index("weights")] = f"the weights of {found} of {layers} layers"
            needs_all = self.needs_all_weights or "trainer" in start.parts
            if found < (layers if needs_all else 0 if start.is_optional else 1):
                cause = f"only {found} of this network's {layers} layers are in the checkpoint"
                raise Invalid(f"spec.load: the weights cannot be loaded: {cause}")
        if "controller" in start.parts:
            self._load_controller(checkpoint)
        if "trainer" in start.parts:
            self._check_trainer(checkpoint)
            self._restore_trainer(checkpoint.state)
        return ", ".join(taken)

    def _load_controller(self, checkpoint: Checkpoint) -> None:
        raise Invalid("spec.load: only a supernet has a controller")

    def _check_trainer(self, checkpoint: Checkpoint) -> None:
        optimizer = parse_training(checkpoint.config.get("training")).optimizer.name
        done = checkpoint.state["epoch"]
        if optimizer != self.training.optimizer.name:
            cause = f"its optimizer is {optimizer}"
        elif not self._train_step.fits(checkpoint.state):
            cause = "it trained other weights than this network's"
        elif done >= self.epochs:
            cause = f"it has done {done} epochs, so training.epochs must be above that"
        else:
            return
        raise Invalid(f"spec.load: the trainer's state cannot be loaded: {cause}")

    def _restore_trainer(self, state: dict[str, Any]) -> None:
        rank = self._group.rank
        with self._context.active():
            self._train_step.restore(state)
            if not rank:
                self._sums.values.copy_(torch.tensor(state["sums"], dtype=torch.float64))
        self.epoch, self._position = state["epoch"], state["position"]
        if rank < len(state["random"]["cpu"]):
            self._context.restore({name: states[rank] for name, states in state["random"].items()})

    def _student(self) -> tuple[nn.Module, Loss]:
        """What a training step runs, and the loss of what that gives."""
        return self.model.network, self._criterion

    def _learning_rate(self, epochs: float) -> float:
        return learning_rate(self.training, self._train_step.initial_lr, epochs)

    def _step(self, inputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        return self._train_step.step(inputs, targets)

    def _validate(self, tick: Callable[[], None]) -> Sums:
        loader = self.loader
        inputs, targets = map(
            self._group.shard, (loader.validation_inputs, loader.validation_targets)
        )
        # Without gradients, twice a training batch takes less memory than one with them.
        size = max(2, 2 * self.training.batch_size)
        return score(self.model, inputs, targets, size, tick, self.reports_class_metrics)

    def _class_metrics(self, sums: Sums) -> Metrics:
        targets = self.loader.validation_targets
        logits = self._group.unshard(sums.outputs, len(targets))
        if self._group.rank:
            return {}
        found = class_metrics(logits, targets, self.loader.dataset.positive)
        return {f"val_{name}": value for name, value in found.items()}

    def _weigh_classes(self) -> Tensor | None:
        if (wanted := self.training.class_weights) == "none":
            return None
        dataset = self.loader.dataset
        weights = class_weights(wanted, dataset.names["classes"], dataset.train.targets)
        return torch.from_numpy(weights).to(self.loader.device)

    def _build(self, task: Task) -> Model:
        settings = task.config["model"]
        self._seed_user_code(task.seed)  # every rank must build the same network
        model = build_model(settings, self.loader.dataset.info, factory := factory_of(settings))
        self._size = measure(model) if factory else {}
        is_plain = self.loader.device.type == "cpu" and self.training.precision == "float32"
        if is_plain and isinstance(model.network, Network) and is_mkl_slow():
            avoid_mkl(model.network)
        inputs, targets = self.loader.scalers(self.training.normalize)
        model.inputs.load_state_dict(inputs.state_dict())
        if model.targets and targets:
            model.targets.load_state_dict(targets.state_dict())
        return model.to(self.loader.device)

    def _seed_user_code(self, *identity: int) -> None:
        """Python's and NumPy's global streams, which neighbours draw from and no checkpoint has."""
        settings = self._config["model"]
        if settings.get("factory") or settings.get("hooks"):
            random.seed(seed := zlib.crc32(repr(identity).encode()))
            np.random.seed(seed)

    def _smallest_batch(self) -> int:
        network, ranks, size = self.model.network, self._group.size, self.training.batch_size
        needed = ranks * (smallest_batch(network.graph) if isinstance(network, Network) else 1)
        if min(size, len(self.loader.dataset.train.targets)) < needed:
            why = "batchNorm needs" if ranks == 1 else f"{ranks} workers need"
            raise Invalid(f"spec.training.batchSize: {why} batches of at least {needed}")
        return min(size, 2 * ranks)  # whatever the network, so that more trials share their batches

    def _means(self, part: str, sums: Sums, loss: str | None, epoch: int) -> Metrics:
        self._group.reduce_sum(sums.values)
        _check_finite(part, sums, epoch)
        means = {} if self._group.rank else sums.means(loss)
        return {f"{part}_{name}": mean for name, mean in means.items()}


def _check_finite(part: str, sums: Sums, epoch: int) -> None:
    if not math.isfinite(loss := float(sums.values[1])):
        which = "training" if part == "train" else "validation"
        raise Diverged(f"the {which} loss became {loss} in epoch {epoch}")
