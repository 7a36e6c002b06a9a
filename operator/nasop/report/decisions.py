"""The decisions of scored trials as columns, each with its scale."""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nasop.engine.state import TrialState

Floats = NDArray[np.float64]

MAX_DECISIONS = 60
MAX_LEVELS = 12
_LOG_SPAN = 30  # numbers that differ by this factor are shown on a log scale


@dataclass(frozen=True)
class Column:
    label: str
    places: Floats  # each trial's value, from 0 to 1; NaN where the decision was not active
    ticks: list[tuple[float, str]]
    ends: tuple[float, float] | None = None  # of a range, as against a few levels
    is_log: bool = False

    def at(self, places: Floats) -> Floats:
        """Where they lie on its axis."""
        if self.ends is None:
            return places
        low, high = np.log(self.ends) if self.is_log else self.ends
        values: Floats = low + places * (high - low)
        return np.exp(values) if self.is_log else values


def columns_of(trials: Sequence[TrialState], logs: Mapping[str, bool]) -> dict[str, Column]:
    """By path. Those that vary, the most often active first. `logs` has the declared scales."""
    counts = Counter(path for trial in trials for path in decisions_of(trial))
    paths = [path for path, _ in counts.most_common(MAX_DECISIONS)]
    columns = {
        path: column(
            label, [decisions_of(trial).get(path, _INACTIVE) for trial in trials], logs.get(path)
        )
        for path, label in zip(paths, labels_of(paths), strict=True)
    }
    return {path: each for path, each in columns.items() if len(each.ticks) > 1}


def decisions_of(trial: TrialState) -> dict[str, Any]:
    """As today's space names them, where it can."""
    return trial.current_decisions or trial.decisions


def scores_of(trials: Sequence[TrialState], metric: str) -> Floats:
    return np.array([trial.metrics[metric] or 0 for trial in trials], float)


_INACTIVE = object()


def column(label: str, values: list[Any], log: bool | None = None) -> Column:
    active = [value for value in values if value is not _INACTIVE]
    is_numeric = all(type(value) in (int, float) and abs(value) < 1e300 for value in active)
    if is_numeric and len(set(active)) > MAX_LEVELS:
        numbers = np.array([np.nan if value is _INACTIVE else value for value in values], float)
        low, high = np.nanmin(numbers), np.nanmax(numbers)
        if log is None:
            log = bool(high > _LOG_SPAN * low and np.nanmedian(numbers) < high / 4)
        is_log = log and low > 0
        scaled = np.log(numbers) if is_log else numbers
        marks = (np.geomspace if is_log else np.linspace)(low, high, 5)
        places = (scaled - np.nanmin(scaled)) / (np.nanmax(scaled) - np.nanmin(scaled))
        ticks = [(index / 4, f"{mark:.3g}") for index, mark in enumerate(marks)]
        return Column(label, places, ticks, (low, high), bool(is_log))
    keys = [value if is_numeric or value is _INACTIVE else _name(value) for value in values]
    levels = sorted({key for key in keys if key is not _INACTIVE})
    place = {level: index / max(1, len(levels) - 1) for index, level in enumerate(levels)}
    ticks = [
        (place[level], f"{level:.3g}" if type(level) is float else str(level)) for level in levels
    ]
    return Column(label, np.array([place.get(key, np.nan) for key in keys]), ticks)


def _name(value: Any) -> str:
    if isinstance(value, dict) and list(value) == ["option"]:
        return f"option {value['option']}"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def labels_of(paths: list[str]) -> list[str]:
    """Each path's last name, with as much of what comes before it as tells it from the others."""
    parts = [re.findall(r"[^.]+", path) or [path] for path in paths]

    def shortest(own: list[str]) -> str:
        for length in range(1, len(own)):
            is_unique = sum(other[-length:] == own[-length:] for other in parts) == 1
            if is_unique and not own[-length].isdigit():
                return ".".join(own[-length:])
        return ".".join(own)

    return [shortest(own) for own in parts]
