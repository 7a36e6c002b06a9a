"""What the callbacks for PyTorch's trainers share."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from torch import distributed

from nasop_sdk._training import Training

_SETTINGS_FILE = "optimizer_settings.json"


class OptimizerSettings:
    """The values that the script gave its optimizers, read before a checkpoint replaces them."""

    def __init__(self, optimizers: Iterable[Any]) -> None:
        self._settings = [
            [_settings(group) for group in optimizer.param_groups] for optimizer in optimizers
        ]

    def save(self, folder: Path) -> None:
        (folder / _SETTINGS_FILE).write_text(json.dumps(self._settings))

    def apply(self, restored: Path, optimizers: Iterable[Any], schedulers: list[Any]) -> None:
        """Sets what differs from the checkpoint's, as a pbt child's values do."""
        saved = json.loads((restored / _SETTINGS_FILE).read_text())
        for optimizer, olds, news in zip(optimizers, saved, self._settings):
            for index, (group, old, new) in enumerate(zip(optimizer.param_groups, olds, news)):
                for name, value in new.items():
                    if old.get(name) == value:
                        continue
                    if name == "lr":
                        _set_rate(group, index, old["lr"], value, schedulers)
                    else:
                        group[name] = tuple(value) if isinstance(value, list) else value


def _settings(group: dict[str, Any]) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for name, value in group.items():
        if isinstance(value, (int, float)):
            settings[name] = value
        elif isinstance(value, tuple) and all(isinstance(item, float) for item in value):
            settings[name] = list(value)
    if "initial_lr" in settings:  # a scheduler has already changed "lr", as for a warm-up
        settings["lr"] = settings.pop("initial_lr")
    return settings


def _set_rate(
    group: dict[str, Any], index: int, old: float, new: float, schedulers: list[Any]
) -> None:
    """Scales the schedule, so that it goes on from the point that it has reached."""
    group["lr"] = group["lr"] * new / old if old else new
    if "initial_lr" in group:
        group["initial_lr"] = new
    for scheduler in _flattened(schedulers):
        groups = getattr(getattr(scheduler, "optimizer", None), "param_groups", [])
        if index < len(groups) and groups[index] is group:
            for name, value in ("base_lrs", new), ("_last_lr", group["lr"]):
                if hasattr(scheduler, name):
                    getattr(scheduler, name)[index] = value


def _flattened(schedulers: list[Any]) -> Iterator[Any]:
    for scheduler in schedulers:
        yield scheduler
        yield from _flattened(getattr(scheduler, "_schedulers", []))


def report_together(training: Training, metrics: Mapping[str, Any], is_last: bool) -> bool:
    """Once all ranks have saved. They all exit, finish or train on, as the first is told to."""
    has_ranks = distributed.is_available() and distributed.is_initialized()
    if has_ranks:
        distributed.barrier()
    outcome: list[bool | SystemExit]
    try:
        outcome = [training.report(metrics, is_last)]
        training.safe_point()
    except SystemExit as stop:
        outcome = [stop]
    own = outcome[0]
    if has_ranks:
        distributed.broadcast_object_list(outcome, src=0)
    for each in own, outcome[0]:
        if isinstance(each, SystemExit):
            raise each
    return bool(outcome[0])
