"""Two trials or two runs, side by side."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from nasop.api.errors import SpecError
from nasop.api.status import Status
from nasop.client.display.formatting import as_text, network
from nasop.client.source import Source
from nasop.engine.state import TrialState
from nasop.results import StoredRun, leaves
from nasop.space.values import canonical

Facts = dict[str, dict[str, Any]]  # by group, and then by name

_TARGET = re.compile(r"([^/:]+)(?:/([^/:]+))?(?::([0-9]{1,18}|best))?")
_TRIAL_KEYS = "state", "cause", "stage", "step", "seed", "code", "attempts", "seconds", "gpuSeconds"


@dataclass(frozen=True)
class Side:
    label: str
    facts: Facts

    @classmethod
    def of_trial(cls, run: StoredRun, trial: TrialState) -> Self:
        described = run.describe(trial)
        facts = {
            "Trial": {key: described[key] for key in _TRIAL_KEYS},
            "Config": _config(trial),
            "Metrics": trial.metrics,
            "Means of its config": described["meanMetrics"] or {},
            "Test set": described["testMetrics"] or {},
        }
        return cls(f"{_label(run)}:{trial.number}", facts)

    @classmethod
    def of_run(cls, run: StoredRun, status: Status) -> Self:
        best = status.best
        outcome: dict[str, Any] = {"phase": status.phase, "trials": status.trials.to_json()}
        if status.spent:
            outcome |= {"duration": status.spent.duration, "gpuHours": status.spent.gpu_hours}
        spec = run.state.manifest.to_json()
        facts = {
            "Run": dict(leaves(outcome)),
            "Best trial": {"number": best.number} | best.metrics if best else {},
            "Best config": _config(run.trial(best.number)) if best else {},
            "Spec": dict(leaves(_by_name({k: v for k, v in spec.items() if k != "run"}))),
        }
        return cls(_label(run), facts)


@dataclass(frozen=True)
class Row:
    group: str
    name: str
    a: Any  # None if it has none
    b: Any

    @property
    def differs(self) -> bool:
        return canonical(self.a) != canonical(self.b)

    @property
    def texts(self) -> tuple[str, str]:
        """With as many digits as it takes to show a difference. No variable's value is shown."""
        if self.is_secret:
            return ("" if self.a is None else "…"), ("" if self.b is None else "…")
        for digits in 6, 17:
            a, b = ("" if value is None else as_text(value, digits) for value in (self.a, self.b))
            if a != b or not self.differs:
                break
        return a, b

    @property
    def is_secret(self) -> bool:
        """People do put tokens into `env`."""
        return self.group == "Spec" and "env" in self.name.split(".")[:-1]

    def to_json(self) -> dict[str, Any]:
        a, b = (text or None for text in self.texts) if self.is_secret else (self.a, self.b)
        return {"group": self.group, "name": self.name, "a": a, "b": b, "differs": self.differs}


def compare(a: Side, b: Side) -> list[Row]:
    rows = [
        Row(group, name, own.get(name), b.facts[group].get(name))
        for group, own in a.facts.items()
        for name in own | b.facts[group]
    ]
    return [row for row in rows if (row.a, row.b) != (None, None)]


def find_sides(source: Source, first: str, second: str) -> tuple[Side, Side]:
    """Each is NAME[/RUN][:TRIAL]. Beside a trial, a run stands for its best.

    Raises SpecError or NotFound.
    """
    targets = [_read_target(first), _read_target(second)]
    places = dict.fromkeys((name, run) for name, run, _ in targets)
    runs = {place: source.find(*place) for place in places}

    def side(name: str, version: str | None, trial: str | None) -> Side:
        run = runs[name, version]
        if any(target[2] for target in targets):
            return Side.of_trial(run, run.trial(None if trial in (None, "best") else int(trial)))
        return Side.of_run(run, (None if version else source.live_status(name)) or run.status())

    return side(*targets[0]), side(*targets[1])


def _read_target(text: str) -> tuple[str, str | None, str | None]:
    if not (match := _TARGET.fullmatch(text)):
        forms = "NAME, NAME/RUN, NAME:TRIAL, NAME/RUN:TRIAL or NAME:best"
        raise SpecError("", f'"{text}" names no run and no trial; write {forms}')
    return match[1], match[2], match[3]


def _label(run: StoredRun) -> str:
    return "/".join(run.store.url.split("/")[-2:])


def _config(trial: TrialState) -> dict[str, Any]:
    training = {"training": trial.config.get("training") or None}
    values = dict(leaves(trial.parameters | training))
    return values | {"network": network(trial.config) or None}


def _by_name(value: Any) -> Any:
    """Lists of maps become maps, so that a difference within one is named by its path."""
    if isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        names = [item.get("name") for item in value]
        if all(isinstance(name, str) for name in names) and len(set(names)) == len(names):
            rests = ({k: v for k, v in item.items() if k != "name"} for item in value)
            value = dict(zip(names, rests, strict=True))
        else:
            value = {str(index): item for index, item in enumerate(value)}
    if isinstance(value, Mapping):
        return {key: _by_name(item) for key, item in value.items()}
    return value
