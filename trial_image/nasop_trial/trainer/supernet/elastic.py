"""The supernet of a pretrained encoder. It is fine-tuned, sorted, and then made elastic."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from nasop.api.one_shot import Elastic
from nasop.network.genotypes import supernet_space
from nasop.protocol import Metrics, Start, Task
from nasop.search.policy import Uniform
from nasop.space.choices import ChoiceSpace
from nasop_trial.model import Checkpoint, ElasticClassifier, sizes_of
from nasop_trial.shuffle import stream
from nasop_trial.trainer.data_loader import DataLoader
from nasop_trial.trainer.fine_tuning import FineTuner, Student
from nasop_trial.trainer.learner import Learner
from nasop_trial.trainer.process_group import ProcessGroup
from nasop_trial.trainer.schedules import learning_rate
from nasop_trial.trainer.supernet.importance import rank_layers, sort_widths
from nasop_trial.trainer.train_step import Loss

RANDOM_NETWORKS = 2
TEXTS_FOR_WIDTHS, TEXTS_FOR_LAYERS = 1024, 256


class Sandwich(Student):
    """Gives a stack of the outputs of several networks."""

    network: ElasticClassifier

    def __init__(self, network: ElasticClassifier) -> None:
        super().__init__(network)
        self.networks = [network.whole]

    def forward(self, tokens: Tensor) -> Tensor:
        outputs = []
        for sizes in self.networks:
            self.network.sizes = sizes
            outputs.append(super().forward(tokens))
        self.network.sizes = self.network.whole
        return torch.cat(outputs)


class ElasticSupernet(FineTuner):
    """By the sandwich rule (Yu and Huang 2019), each batch then trains the largest network, the
    smallest and some random ones."""

    def __init__(
        self,
        task: Task,
        data: dict[str, Any],
        loader: DataLoader,
        group: ProcessGroup,
        settings: Elastic,
    ) -> None:
        super().__init__(task, data, loader, group)
        space = supernet_space(task.config["model"])
        assert isinstance(space, ChoiceSpace)
        self._space, self._policy, self._shared_seed = space, Uniform(space, {}), task.seed
        self._elastic = self.training.model_copy(update={"epochs": settings.elastic_epochs})

    @property
    def epochs(self) -> int:
        return self.training.epochs + self._elastic.epochs

    def checkpoint(self) -> Checkpoint:
        return replace(super().checkpoint(), controller=self._policy.to_bytes())

    def start_from(self, checkpoint: Checkpoint, start: Start) -> str:
        """It makes its own teacher, unless it goes on with another supernet's training."""
        taken = Learner.start_from(self, checkpoint, start)
        self._fit_head()
        return taken

    def finish_epoch(
        self, tick: Callable[[], None], start_saving: Callable[[], None] = lambda: None
    ) -> Metrics:
        if self.epoch + 1 == self.training.epochs and self._teacher is None:
            with self._context.active():
                self._sort_and_teach(tick)
        return super().finish_epoch(tick, start_saving)

    def _sort_and_teach(self, tick: Callable[[], None]) -> None:
        network, device, texts = (
            self._sandwich.network.eval(),
            self.loader.device,
            self._all_texts(),
        )
        self._sandwich.networks, outputs = [network.whole], []
        with torch.no_grad():
            for batch in torch.split(texts, 2 * self.training.batch_size):
                outputs.append(self._sandwich(batch.to(device))[0].half())
                tick()
        self._begin_distilling(torch.cat(outputs))
        order = torch.from_numpy(stream("importance", self._shared_seed).permutation(len(texts)))
        for sort, count in (sort_widths, TEXTS_FOR_WIDTHS), (rank_layers, TEXTS_FOR_LAYERS):
            sort(network, texts[order[:count]].to(device), self._labels[order[:count]], tick)
        self._group.broadcast(network.state_dict().values())
        self._train_step.reset_optimizer()
        network.train()

    def _load_controller(self, checkpoint: Checkpoint) -> None:
        """Its draws are uniform, so there is nothing to load."""

    def _student(self) -> tuple[nn.Module, Loss]:
        assert isinstance(self.model.network, ElasticClassifier)
        self._sandwich = Sandwich(self.model.network)
        return self._sandwich, self._loss

    def _learning_rate(self, epochs: float) -> float:
        if (since := epochs - self.training.epochs) < 0:
            return super()._learning_rate(epochs)
        return learning_rate(self._elastic, self._train_step.initial_lr, since)

    def _step(self, inputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        if self._teacher is not None:
            draws = stream("gates", self._shared_seed, self.epoch, self._position)
            paths = [tuple(end(p.options) for p in self._space.points) for end in (max, min)]
            paths += [self._policy.draw(draws.random_sample).path for _ in range(RANDOM_NETWORKS)]
            self._sandwich.networks = [sizes_of(self._space.decisions(path)) for path in paths]
        return super()._step(inputs, targets)
