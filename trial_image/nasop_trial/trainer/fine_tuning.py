"""Fine-tunes a pretrained encoder: on its labels, or by distillation once there is a teacher."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from nasop.protocol import Start
from nasop_trial.data import Samples
from nasop_trial.model import HEAD_GAIN, Checkpoint, TextClassifier
from nasop_trial.shuffle import permutation
from nasop_trial.trainer.data_loader import DataLoader
from nasop_trial.trainer.learner import Learner
from nasop_trial.trainer.train_step import Loss

TEMPERATURE = 2.0
FEATURE_WEIGHT = 10.0
TEXTS_FOR_HEAD, FIRST_LOGIT = 1024, 20.0


class Student(nn.Module):
    """Gives a stack of one: each text's logits, followed by its features."""

    def __init__(self, network: TextClassifier) -> None:
        super().__init__()
        self.network = network
        # In a small model they are half of the weights, and a step would be spent on them.
        network.tokens.requires_grad_(False)

    def forward(self, tokens: Tensor) -> Tensor:
        features = self.network.features(tokens)
        return torch.cat([self.network.classify(features), features], 1)[None]


class FineTuner(Learner):
    """The teacher is the full model as it was after fine-tuning.

    What it gave for each text goes from checkpoint to checkpoint, so it never runs again. With a
    teacher, an epoch takes the unlabelled texts too, and a batch's targets are its texts' numbers.
    """

    needs_all_weights = True
    _teacher: Tensor | None = None

    def checkpoint(self) -> Checkpoint:
        plain = super().checkpoint()
        if self._teacher is None:
            return plain
        teacher = {"outputs": self._teacher, "dataset": self.loader.dataset.digest}
        return replace(plain, state=plain.state | {"teacher": teacher})

    def start_from(self, checkpoint: Checkpoint, start: Start) -> str:
        taken = super().start_from(checkpoint, start)
        self._fit_head()
        self._take_teacher(checkpoint.state)
        return taken

    @torch.no_grad()
    def _fit_head(self) -> None:
        """A new head starts as the nearest class mean, so that its errors do not distort the
        pretrained features (Kumar et al. 2022)."""
        network, train, device = self.model.network, self.loader.dataset.train, self.loader.device
        assert isinstance(network, TextClassifier)
        with self._context.active():
            if network.head.weight.any():
                return
            rows = permutation(len(train.targets), "head")[:TEXTS_FOR_HEAD]
            texts, labels = (
                torch.from_numpy(each[rows]).to(device) for each in (train.inputs, train.targets)
            )
            batches = torch.split(texts, 2 * self.training.batch_size)
            features = torch.cat([network.eval().features(batch) for batch in batches])
            centred = features - (mean := features.mean(0))
            sums = functional.one_hot(labels, self.model.info.outputs).T.float() @ centred
            scale = FIRST_LOGIT / centred.norm(dim=1).mean().clamp(min=1e-6)
            weight = scale * functional.normalize(sums)
            network.head.weight.copy_(weight / HEAD_GAIN)
            network.head.bias.copy_(-weight @ mean)
            self._group.broadcast(network.train().head.parameters())

    def _restore_trainer(self, state: dict[str, Any]) -> None:
        super()._restore_trainer(state)
        self._take_teacher(state)

    def _take_teacher(self, state: dict[str, Any]) -> None:
        teacher = state.get("teacher")
        if teacher and teacher["dataset"] == self.loader.dataset.digest and self._teacher is None:
            self._begin_distilling(teacher["outputs"])

    def _all_texts(self) -> Tensor:
        dataset = self.loader.dataset
        more = [] if dataset.unlabelled is None else [dataset.unlabelled]
        return torch.from_numpy(np.concatenate([dataset.train.inputs, *more]))

    def _begin_distilling(self, teacher: Tensor) -> None:
        dataset, device, texts = self.loader.dataset, self.loader.device, self._all_texts()
        self._teacher = teacher.to(device)
        self._labels = self._teacher[:, : dataset.info.outputs].argmax(1)
        self._labels[: len(dataset.train.targets)] = torch.from_numpy(dataset.train.targets)
        self._labelled = len(dataset.train.targets)
        numbered = Samples(texts.numpy(), np.arange(len(texts)))
        self.loader = DataLoader(replace(dataset, train=numbered, unlabelled=None), device)

    def _student(self) -> tuple[nn.Module, Loss]:
        assert isinstance(self.model.network, TextClassifier)
        return Student(self.model.network), self._loss

    def _loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """The mean over the networks in the stack."""
        classes, targets = self.model.info.outputs, targets.repeat(len(outputs))
        logits, features = outputs.flatten(0, 1).tensor_split([classes], 1)
        if self._teacher is None:
            return self._criterion(logits, targets)
        taught, their_features = self._teacher[targets].float().tensor_split([classes], 1)
        soft = functional.cross_entropy(logits / TEMPERATURE, (taught / TEMPERATURE).softmax(1))
        labels = self._labels[targets]
        hard = functional.cross_entropy(logits, labels, self._class_weights, reduction="none")
        distance = functional.mse_loss(features, their_features) / their_features.square().mean()
        labelled = (hard * (targets < self._labelled)).mean()
        return labelled + TEMPERATURE**2 * soft + FEATURE_WEIGHT * distance

    def _step(self, inputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        outputs, targets = super()._step(inputs, targets)
        labels = targets if self._teacher is None else self._labels[targets]
        return outputs[0, :, : self.model.info.outputs], labels
