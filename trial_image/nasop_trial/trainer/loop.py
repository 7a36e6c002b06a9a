"""When each trial of a pack trains, saves, reports and halts."""

import time
from collections import defaultdict
from collections.abc import Callable
from enum import IntEnum
from functools import partial

import torch

from nasop.api.errors import show
from nasop.api.one_shot import Elastic, one_shot_settings
from nasop.api.spec import Search
from nasop.protocol import Assignment, Histogram, Metrics
from nasop.space.choices import CHOICES
from nasop_trial.data import Dataset, cached_dataset
from nasop_trial.errors import TrialError
from nasop_trial.model import Checkpoint
from nasop_trial.trainer.data_loader import Chunk, Cursor, DataLoader
from nasop_trial.trainer.device import prepare_devices, why_no_gpu
from nasop_trial.trainer.fine_tuning import FineTuner
from nasop_trial.trainer.histograms import histograms_of
from nasop_trial.trainer.learner import Learner
from nasop_trial.trainer.process_group import ProcessGroup, join_process_group
from nasop_trial.trainer.supernet import ElasticSupernet, Subnet, Supernet
from nasop_trial.worker import Attempt, Halted

_loaders: list[DataLoader] = []  # kept from one assignment to the next


class _Next(IntEnum):
    """Of what the ranks of a trial want, the highest holds for all."""

    TRAIN = 0
    SAVE = 1
    PAUSE = 2
    STOP = 3


def run(assignment: Assignment, attempts: list[Attempt]) -> None:
    """Ends each attempt. What it raises is the end of all that it has not."""
    devices, first = prepare_devices(), attempts[0]
    if assignment.gpus and devices[0].type == "cpu":
        if assignment.requires_gpu:
            raise TrialError(f"trial.requireGpu is set, and {why_no_gpu()}")
        first.warn(f"Trials hold a GPU but train on the CPU. {why_no_gpu()}")
    tick = partial(_tick, attempts)
    datasets = [cached_dataset(assignment, first.store, tick, each.task) for each in attempts]
    _loaders[:] = [each for each in _loaders if any(each.dataset is d for d in datasets)]
    with join_process_group(first, devices) as group:
        members = [_Member(attempt, group, tick) for attempt in attempts]
        for index, (member, dataset) in enumerate(zip(members, datasets, strict=True), first.rank):
            member.do(member.prepare, _loader_for(dataset, devices[index % len(devices)]))
        while members := [member for member in members if not member.attempt.has_ended]:
            _take_turns(members)


def _loader_for(dataset: Dataset, device: torch.device) -> DataLoader:
    for loader in _loaders:
        if loader.dataset is dataset and loader.device == device:
            return loader
    _loaders.append(DataLoader(dataset, device))
    return _loaders[-1]


def _take_turns(members: list["_Member"]) -> None:
    """Those that are at the same cursor share a chunk of batches."""
    by_cursor: dict[tuple[DataLoader, Cursor], list[_Member]] = defaultdict(list)
    for member in members:
        if not member.learner.is_through_epoch:
            by_cursor[member.learner.loader, member.learner.cursor].append(member)
    for (loader, cursor), sharing in by_cursor.items():
        chunk = loader.chunk(cursor)
        for member in sharing:
            member.do(member.train, chunk)
    for member in members:
        if member.learner.is_through_epoch:
            member.do(member.finish_epoch)


def _learner_for(attempt: Attempt, loader: DataLoader, group: ProcessGroup) -> Learner:
    assignment = attempt.assignment
    arguments = attempt.task, assignment.data, loader, group
    if not (settings := one_shot_settings(Search(**assignment.search))):
        return (FineTuner if attempt.task.config["model"].get("pretrained") else Learner)(
            *arguments
        )
    if assignment.kind != "supernet":
        return Subnet(*arguments, settings)
    if isinstance(settings, Elastic):
        return ElasticSupernet(*arguments, settings)
    return Supernet(*arguments, settings)


def _explain_class_metrics(attempt: Attempt, dataset: Dataset) -> None:
    classes = dataset.names["classes"]
    if dataset.positive is not None:
        attempt.say(f"The positive class is {show(classes[dataset.positive])}.")
    elif absent := sorted({*range(len(classes))} - {*dataset.validation.targets.tolist()}):
        attempt.warn(
            f"The validation set lacks {len(absent)} of the {len(classes)} classes, such as "
            f"{show(classes[absent[0]])}. ROC AUC, average precision and balanced accuracy are "
            "means over the others. Hold out more samples, or set data.stratify."
        )


def _tick(attempts: list[Attempt]) -> None:
    """A trial that waits its turn has not stalled."""
    for attempt in attempts:
        attempt.tick()


class _Member:
    def __init__(self, attempt: Attempt, group: ProcessGroup, tick: Callable[[], None]) -> None:
        self.attempt, self._group, self._tick = attempt, group, tick
        self._is_unsaved = False
        self._save_due = 0.0

    def do(self, action: Callable[..., None], *arguments: object) -> None:
        """A trial's errors are no reason for its neighbours to stop."""
        try:
            if not self.attempt.has_ended:
                action(*arguments)
        except Exception as error:
            if self._group.size > 1:
                raise
            self.attempt.end(error)
        self._tick()

    def prepare(self, loader: DataLoader) -> None:
        attempt, dataset = self.attempt, loader.dataset
        self.learner = learner = _learner_for(attempt, loader, self._group)
        if folds := attempt.assignment.data.get("folds"):
            attempt.say(f"Fold {attempt.task.repeat % folds + 1} of {folds}.")
        if attempt.assignment.class_metrics:
            learner.reports_class_metrics = True
            _explain_class_metrics(attempt, dataset)
        attempt.say(
            f"Training {sum(p.numel() for p in learner.model.parameters()):,} parameters on "
            f"{loader.device} with {len(dataset.train.targets):,} samples; "
            f"{len(dataset.validation.targets):,} are held out."
        )
        if learner.model.choices and CHOICES not in attempt.task.config["model"]:
            attempt.warn(
                "The module's choices are not searched, and keep their first options. "
                "For a search, `model` must name its factory itself, and not within a decision."
            )
        start = attempt.task.start
        if saved := attempt.latest_checkpoint(Checkpoint.read):
            learner.restore(saved)
        elif start and (saved := attempt.start_checkpoint(start, Checkpoint.read)):
            taken = learner.start_from(saved, start)
            attempt.say(
                f"Starting with {taken}, from {start.run or 'this run'}/{start.checkpoint}."
            )
        epochs = learner.epochs
        self._last_epoch = min(epochs, attempt.task.step_limit or epochs)
        if learner.epoch >= self._last_epoch:
            attempt.end()
        else:
            attempt.start_training(dataset.digest, dataset.warnings)
            self._save_due = time.monotonic() + attempt.assignment.checkpoint_interval

    def train(self, chunk: Chunk) -> None:
        self._save_or_halt()
        self.learner.train(chunk)
        self._is_unsaved = True

    def finish_epoch(self) -> None:
        attempt, learner = self.attempt, self.learner
        if overlaps_saving(learner.loader.device):
            attempt.settle()
            self._save_or_halt()  # the response to the step before comes first
        metrics = learner.finish_epoch(self._tick, self._start_saving)
        if not attempt.rank:
            shown = ", ".join(f"{name} {value:.4g}" for name, value in metrics.items())
            attempt.say(f"Epoch {learner.epoch} of {learner.epochs}: {shown}")
        histograms = histograms_of(learner.model.network) if learner.training.histograms else {}
        if learner.epoch >= self._last_epoch:
            attempt.report(learner.epoch, metrics, histograms, awaits_response=False)
            attempt.end()
        else:
            self._report(metrics, histograms)

    def _save_or_halt(self) -> None:
        """Saves if it is time to, and raises Halted if the attempt must end."""
        wanted = _Next.SAVE if time.monotonic() >= self._save_due else _Next.TRAIN
        if halt := self.attempt.halt():
            wanted = _Next.PAUSE if halt.action == "pause" else _Next.STOP
        agreed = self._group.max(wanted)
        if self._is_unsaved and agreed in (_Next.SAVE, _Next.PAUSE):
            self._start_saving()
            self._report({}, {})
            self._save_or_halt()  # the response to the report may be a halt
        if agreed >= _Next.PAUSE:
            raise Halted

    def _start_saving(self) -> None:
        checkpoint = self.learner.checkpoint()
        if not self.attempt.rank:
            self.attempt.save(checkpoint.write if self.learner.is_worth_saving else None)

    def _report(self, metrics: Metrics, histograms: dict[str, Histogram]) -> None:
        attempt = self.attempt
        attempt.report(self.learner.epoch, metrics, histograms)
        if not overlaps_saving(self.learner.loader.device):
            attempt.settle()
        self._is_unsaved = False
        self._save_due = time.monotonic() + attempt.assignment.checkpoint_interval


def overlaps_saving(device: torch.device) -> bool:
    """A GPU trains on during an upload, at the risk of a few batches that a halt wastes."""
    return device.type == "cuda"
