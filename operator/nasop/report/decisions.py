"""The decisions of scored trials as columns, and how much each of them mattered."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nasop.engine.state import TrialState

Floats = NDArray[np.float64]

MIN_TRIALS = 10
MAX_DECISIONS = 60
MAX_LEVELS = 12
_LOG_SPAN = 30  # numbers that differ by this factor are shown on a log scale


@dataclass(frozen=True)
class Column:
    label: str
    places: Floats  # each trial's value, from 0 to 1; NaN where the decision was not active
    ticks: list[tuple[float, str]]
    is_continuous: bool


def columns_of(trials: Sequence[TrialState]) -> list[Column]:
    """Those that vary, the most often active first."""
    counts = Counter(path for trial in trials for path in trial.decisions)
    paths = [path for path, _ in counts.most_common(MAX_DECISIONS)]
    columns = (
        column(label, [trial.decisions.get(path, _INACTIVE) for trial in trials])
        for path, label in zip(paths, _labels(paths), strict=True)
    )
    return [each for each in columns if len(each.ticks) > 1]


def importances(columns: Sequence[Column], losses: Floats) -> Floats:
    """For each column, the share of the variance in rank that is predicted only with its help.

    The model is a ridge regression that adds up an effect for each level of each decision. Its
    error is that of generalised cross-validation, so a decision that does nothing gets nothing.
    """
    ordered = np.sort(losses)
    ranks = (np.searchsorted(ordered, losses) + np.searchsorted(ordered, losses, "right")) / 2
    if not ranks.std():
        return np.zeros(len(columns))
    target = (ranks - ranks.mean()) / ranks.std()
    blocks = [_levels(column, len(target)) for column in columns]
    owners = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
    design = np.hstack(blocks)
    design -= design.mean(axis=0)
    gram, moments = design.T @ design, design.T @ target

    def error(kept: NDArray[np.bool_]) -> float:
        own, wanted = gram[np.ix_(kept, kept)], moments[kept]
        inverse = np.linalg.inv(own + np.eye(len(own)))
        weights = inverse @ wanted
        residue = len(target) - 2 * weights @ wanted + weights @ own @ weights
        freedom = 1 + len(own) - np.trace(inverse)
        return float(residue / len(target) / max(0.05, 1 - freedom / len(target)) ** 2)

    whole = error(owners >= 0)
    return np.clip([error(owners != index) - whole for index in range(len(blocks))], 0, 1)


_INACTIVE = object()


def column(label: str, values: list[Any]) -> Column:
    active = [value for value in values if value is not _INACTIVE]
    is_numeric = all(type(value) in (int, float) and abs(value) < 1e300 for value in active)
    if is_numeric and len(set(active)) > MAX_LEVELS:
        numbers = np.array([np.nan if value is _INACTIVE else value for value in values], float)
        low, high = np.nanmin(numbers), np.nanmax(numbers)
        is_log = low > 0 and high / low > _LOG_SPAN and np.nanmedian(numbers) < high / 4
        scaled = np.log(numbers) if is_log else numbers
        marks = (np.geomspace if is_log else np.linspace)(low, high, 5)
        places = (scaled - np.nanmin(scaled)) / (np.nanmax(scaled) - np.nanmin(scaled))
        return Column(label, places, [(i / 4, f"{m:.3g}") for i, m in enumerate(marks)], True)
    keys = [value if is_numeric or value is _INACTIVE else _name(value) for value in values]
    levels = sorted({key for key in keys if key is not _INACTIVE})
    place = {level: index / max(1, len(levels) - 1) for index, level in enumerate(levels)}
    ticks = [
        (place[level], f"{level:.3g}" if type(level) is float else str(level)) for level in levels
    ]
    return Column(label, np.array([place.get(key, np.nan) for key in keys]), ticks, False)


def _levels(column: Column, trials: int) -> Floats:
    """One column of zeros and ones for each level. A range is cut into equally full parts."""
    active = ~np.isnan(column.places)
    levels = np.where(active, column.places, -1)
    if column.is_continuous:
        parts = int(np.clip(trials**0.4, 3, 8))
        cuts = np.quantile(column.places[active], np.arange(1, parts) / parts)
        levels = np.where(active, np.searchsorted(cuts, levels), -1)
    found, counts = np.unique(levels, return_counts=True)
    commonest = found[np.argsort(-counts)[: 2 * MAX_LEVELS]]
    return np.array(levels[:, None] == commonest, float)


def _name(value: Any) -> str:
    if isinstance(value, dict) and list(value) == ["option"]:
        return f"option {value['option']}"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _labels(paths: list[str]) -> list[str]:
    """Each path's last name, with as much of what comes before it as tells it from the others."""
    parts = [re.findall(r"[^.]+", path) or [path] for path in paths]

    def shortest(own: list[str]) -> str:
        for length in range(1, len(own)):
            is_unique = sum(other[-length:] == own[-length:] for other in parts) == 1
            if is_unique and not own[-length].isdigit():
                return ".".join(own[-length:])
        return ".".join(own)

    return [shortest(own) for own in parts]
