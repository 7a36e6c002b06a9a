"""The edits that advice proposes, as a manifest writes them."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from nasop.engine.state import State
from nasop.results.samples import DecisionFinder, key_of
from nasop.space import Decision, Space
from nasop.space.decision import exact
from nasop.space.ranges import RANGES
from nasop.space.syntax import sole_key


@dataclass(frozen=True)
class Advice:
    kind: Literal["RangeEnd", "FailingPart", "Plateau"]
    message: str  # what the trials show
    edit: str  # what to change in the manifest


class EditableSpace:
    """A run's space, and which of its decisions the manifest spells out.

    A cell's operations and a module's choices are declared elsewhere.
    """

    def __init__(self, state: State) -> None:
        self.spec = state.manifest
        self.space = Space(self.spec)
        self._find = DecisionFinder(self.space)
        written = state.written
        documents = {name: getattr(written, name) for name in ("parameters", "model", "training")}
        self._written = dict(_declarations(documents, "spec"))

    def decision_at(self, path: str) -> Decision | None:
        """None if there is nothing to edit."""
        decision = self._find(path)
        return decision if decision and decision.field in self._written else None


def _declarations(value: Any, field: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        if sole_key(value) in (*RANGES, "choice"):
            yield field, value
        for key, item in value.items():
            yield from _declarations(item, f"{field}.{key}")
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _declarations(item, f"{field}[{index}]")


def bounds_of(decision: Decision) -> tuple[float, float]:
    """Of an ordered one."""
    if decision.kind == "choice":
        return min(decision.options), max(decision.options)
    return decision.low, decision.high


def further(decision: Decision, upwards: bool) -> float | None:
    """A value beyond one end of an ordered decision. None if there is no sensible one.

    It stops short of 0 and 1, where a rate, a share or a count ends, unless it starts there.
    From 0 it only goes up.
    """
    low, high = bounds_of(decision)
    end, sign = (high, 1) if upwards else (low, -1)
    if not math.isfinite(high - low) or (end == 0 and not upwards):
        return None
    is_whole = decision.is_whole
    if decision.kind == "choice":
        value, is_whole = _next_option(decision, upwards), all(v % 1 == 0 for v in decision.options)
    elif decision.log:
        value = end * (2 if is_whole else 10) ** sign
    else:
        value = end + sign * (high - low) / 2
    if is_whole and not upwards and end >= 0:
        value = max(value, 1)
    for limit in () if is_whole else (0, 1)[::sign]:
        if limit != end and min(end, value) <= limit <= max(end, value):
            value = math.sqrt(end) if decision.log else (end + limit) / 2
    if decision.step:
        steps = max(not is_whole or upwards, int(abs(value - end) / decision.step + 1e-9))
        value = float(exact(end) + exact(decision.step) * steps * sign)
    elif not is_whole:
        value = round_near(value, abs(value - end) / 4 if not decision.log else abs(value) / 20)
    if not math.isfinite(value) or (decision.log and value <= 0):
        return None
    value = round(value) if is_whole else value
    crosses = any(min(end, value) < limit < max(end, value) for limit in (0, 1)[: 2 - is_whole])
    return value if (value - end) * sign > 0 and not crosses else None


def _next_option(decision: Decision, upwards: bool) -> float:
    """Goes on as the last three do: by a difference, or else by a factor."""
    values: list[float] = sorted(set(decision.options), reverse=upwards)[:3]
    end, inner, before = values[0], values[1], values[-1]
    if math.isclose(end - inner, inner - before) or min(values) <= 0:
        return 2 * end - inner
    return end * end / inner


def round_near(value: float, slack: float) -> float:
    """With as few digits as keep it less than `slack` away."""
    rounded = (float(f"{value:.{digits}g}") for digits in range(1, 17))
    return next((each for each in rounded if abs(each - value) < slack), value)


def with_end(decision: Decision, upwards: bool, end: float) -> str:
    """The edit that moves one end of an ordered decision."""
    if decision.kind == "choice":
        kept = [value for value in decision.options if (value < end if upwards else value > end)]
        return _setting(decision, "choice", sorted([*kept, end]))
    numbers = [decision.low, end] if upwards else [end, decision.high]
    keyword = {"float": "uniform", "int": "int", "normal": "normal"}[decision.kind]
    if decision.kind == "normal":
        # A manifest cannot leave one end open.
        far = [decision.quantile(share) for share in (0, 1)]
        bounds = (
            own if math.isfinite(own) else round_near(other, abs(other - end) / 10)
            for own, other in zip(numbers, far, strict=True)
        )
        numbers = [decision.mean, decision.sd, *bounds]
    elif decision.step and (decision.kind, decision.step) != ("int", 1):
        numbers.append(decision.step)
    keyword = f"log{keyword.capitalize()}" if decision.log else keyword
    return _setting(decision, keyword, numbers)


def without_option(decision: Decision, index: int) -> str:
    others = [each for each in decision.options if key_of(each) != key_of(decision.options[index])]
    if any(isinstance(option, dict | list) for option in decision.options):
        return f"Remove {decision.field}.choice[{index}]."
    return _setting(decision, "choice", others)


def show(value: Any) -> str:
    """As a manifest reads it back."""
    text = json.dumps(value, ensure_ascii=False)
    return text.replace("e-0", "e-") if isinstance(value, float) else text


def _setting(decision: Decision, keyword: str, items: list[Any]) -> str:
    texts = (show(item) for item in items)
    if keyword != "choice":  # where 1.0 and 1 are the same
        texts = (text.removesuffix(".0") for text in texts)
    return f"Set {decision.field} to {{{keyword}: [{', '.join(texts)}]}}."
