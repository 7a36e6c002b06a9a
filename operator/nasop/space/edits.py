"""A space that is edited within a run: what was changed, and where old configs now lie."""

import copy
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from nasop.api.changes import UNSET
from nasop.api.errors import SpecError
from nasop.api.spec import Spec
from nasop.space.cells import FAMILIES
from nasop.space.decision import Decision
from nasop.space.ranges import RANGES
from nasop.space.space import Candidate, Space
from nasop.space.syntax import DECISIONS, sole_key
from nasop.space.values import as_number, canonical


@dataclass(frozen=True)
class Change:
    """Of what is constant, and so the same in every trial."""

    keys: tuple[str | int, ...]
    old: Any
    new: Any

    @property
    def path(self) -> str:
        return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in self.keys)[1:]


def documents_of(spec: Spec) -> dict[str, Any]:
    """Those that can hold decisions."""
    return {
        "parameters": spec.parameters,
        "model": spec.model or {},
        "training": spec.training or {},
    }


def constant_changes(old: Any, new: Any, *keys: str | int) -> Iterator[Change]:
    """All that differs, other than where either has a decision."""
    if keys[-1:] == ("ops",) and keys[-2:-1] and keys[-2] in FAMILIES:
        return  # a cell's choices
    if old is UNSET or new is UNSET:
        yield Change(keys, old, new)
    elif _is_decision(old) or _is_decision(new):
        return
    elif isinstance(old, dict) and isinstance(new, dict):
        for key in sorted(old.keys() | new.keys()):
            yield from constant_changes(old.get(key, UNSET), new.get(key, UNSET), *keys, key)
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, (was, now) in enumerate(zip(old, new, strict=True)):
            yield from constant_changes(was, now, *keys, index)
    elif canonical(old) != canonical(new):
        yield Change(keys, old, new)


def added_parameters(old: Spec, new: Spec) -> list[Change]:
    """A new key in a parameter's map is one too. One that earlier trials drew is none."""
    choices = Space(old).choices
    drawn = {*(point.label for point in (choices.points if choices else [])), *promoted(old, new)}
    changes = constant_changes(old.parameters, new.parameters)
    return [each for each in changes if each.old is UNSET and each.path not in drawn]


def promoted(old: Spec, new: Spec) -> dict[str, str]:
    """The new parameters that were decisions inside `model` or `training`, each with its path."""
    was, names = _by_field(old), new.parameters.keys() - old.parameters.keys()
    return {
        str(value["param"]): field.removeprefix("spec.")
        for field, value in _by_field(new).items()
        if sole_key(value) == "param" and value["param"] in names
        if sole_key(was.get(field)) in ("choice", *RANGES)
    }


def changes_model(old: Spec, new: Spec) -> bool:
    """Whether the two can give different networks."""

    def inputs(spec: Spec) -> str:
        cited = names_cited(spec.model, spec.parameters)
        return canonical([spec.model, {name: spec.parameters[name] for name in cited}])

    return inputs(old) != inputs(new)


def adds_decisions(change: Change) -> bool:
    return change.old is UNSET and _is_searched(change.new)


def _is_searched(value: Any) -> bool:
    """Whether it has no constant of its own."""
    if isinstance(value, dict) and not _is_decision(value):
        return bool(value) and all(map(_is_searched, value.values()))
    return _is_decision(value)


def names_cited(value: Any, parameters: Mapping[str, Any]) -> set[str]:
    """The parameters that `value` depends on, also by way of others."""
    found: set[str] = set()
    pending = [value]
    while pending:
        for _, part in _parts(pending.pop(), ""):
            if (keyword := sole_key(part)) in ("param", "expr"):
                text = str(part[keyword])
                names = parameters.keys() & {text, *re.findall(r"\w+", text)} - found
                found |= names
                pending += [parameters[name] for name in names]
    return found


@dataclass(frozen=True)
class Placement:
    """An earlier config in today's space."""

    decisions: dict[str, Any]  # if it does not fit, some are out of range or missing
    fits: bool
    key: str = ""  # by which today's space knows it, if it fits


class Migration:
    """From one version of a run's space to a later one. Raises SpecError."""

    def __init__(self, old: Spec, new: Spec, backfill: Mapping[str, Any]) -> None:
        self._space, self._backfill = Space(new), backfill
        self._was, self._is = _by_field(old), _by_field(new)
        self._names = new.parameters.keys()
        self._added = [each for each in added_parameters(old, new) if each.path in backfill]
        self._promoted = promoted(old, new)

    def filled(self, earlier: Candidate) -> dict[str, Any]:
        """Its parameters, with those that have been added since."""
        filled = copy.deepcopy(earlier.parameters) if self._backfill else dict(earlier.parameters)
        for change in self._added:
            _put(filled, change.keys, self._backfill[change.path])
        for name, path in self._promoted.items():
            if path in earlier.decisions and sole_key(earlier.decisions[path]) != "option":
                filled[name] = earlier.decisions[path]
        for name in filled if self._backfill else []:
            self._fill_option(name, filled[name])
        return filled

    def _fill_option(self, name: str, value: Any) -> None:
        """The option that it took of a parameter's choice may have gained decisions."""
        choice = self._is.get(f"spec.parameters.{name}", UNSET)
        options = choice["choice"] if sole_key(choice) == "choice" else []
        gains = [list(constant_changes(value, option)) for option in options]
        for index, changes in enumerate(gains if all(gains) else []):
            paths = {f"{name}.choice[{index}].{each.path}": each for each in changes}
            if all(map(adds_decisions, changes)) and paths.keys() <= self._backfill.keys():
                for path, change in paths.items():
                    _put(value, change.keys, self._backfill[path])
                return

    def place(self, earlier: Candidate) -> Placement:
        """Its parameters are filled already."""
        with suppress(SpecError):
            chooser = _Chooser(self, earlier, self._named(earlier), self._settled(earlier))
            found = self._space.resolve(chooser)
            if _holds(found.config, earlier.config):
                return Placement(found.decisions, not self._space.forbidding(found), found.key)
        values = {**self._backfill, **earlier.decisions, **earlier.parameters}
        return Placement(self._space.overlap(self._constants | values), fits=False)

    @cached_property
    def _constants(self) -> dict[str, Any]:
        """That have since become decisions."""
        earlier = {each.path: self._was.get(each.field, UNSET) for each in self._space.declared}
        return {path: was for path, was in earlier.items() if isinstance(was, int | float | str)}

    def _named(self, earlier: Candidate) -> dict[str, Any]:
        """Parameters go by their values, as choices may have been rearranged."""
        values = {k: v for k, v in earlier.parameters.items() if k in self._names}
        return self._space.decisions_giving(values)

    def _settled(self, earlier: Candidate) -> list[tuple[str, str]]:
        """Where a choice has given way to what may be one of its options: the two prefixes."""
        return [
            (f"{prefix}{path}.", f"{prefix}{path}.choice[{chosen['option']}].")
            for path, chosen in earlier.decisions.items()
            if sole_key(chosen) == "option" and not _is_decision(self._is.get(f"spec.{path}"))
            if f"spec.{path}" in self._is
            for prefix in ("", "spec.")
        ]

    def earlier_value(self, decision: Decision, field: str, chosen: Any) -> Any:
        """Of one that is written in place, and was at `field`. `chosen` is what was drawn there."""
        was = self._was.get(field, UNSET)
        if chosen is UNSET:
            chosen = self._backfill.get(backfill_key(decision), UNSET) if was is UNSET else was
            if chosen is UNSET or _is_decision(chosen):
                raise SpecError(decision.path, "has no value")
        elif sole_key(chosen) == "option" and sole_key(was) == "choice":
            chosen = was["choice"][chosen["option"]]
        if sole_key(items := self._is.get(decision.field, UNSET)) != "choice":
            return chosen
        for option, item in zip(decision.options, items["choice"], strict=True):
            if canonical(item) == canonical(chosen):
                return option
        for option, item in zip(decision.options, items["choice"], strict=True):
            if isinstance(item, dict | list) and all(
                map(adds_decisions, constant_changes(chosen, item))
            ):
                return option
        return chosen


class _Chooser:
    """Gives each decision its earlier value, and follows options that have moved in a choice."""

    def __init__(
        self,
        migration: Migration,
        earlier: Candidate,
        named: dict[str, Any],
        moves: list[tuple[str, str]],
    ) -> None:
        self._migration, self._decisions, self._named = migration, earlier.decisions, named
        self._moves = moves  # today's prefix and the earlier one, outermost first

    def __call__(self, decision: Decision) -> Any:
        if decision.path in self._named:
            return self._named[decision.path]
        path, field = self._earlier(decision.path), self._earlier(decision.field)
        chosen = self._decisions.get(path, UNSET)
        value = self._migration.earlier_value(decision, field, chosen)
        if sole_key(value) == "option":
            was = f".choice[{chosen['option']}]" if sole_key(chosen) == "option" else ""
            now = f".choice[{value['option']}]"
            self._moves += [(decision.path + now, path + was), (decision.field + now, field + was)]
        return value

    def _earlier(self, name: str) -> str:
        moved = (was + name[len(now) :] for now, was in self._moves[::-1] if name.startswith(now))
        return next(moved, name)


def nearest(space: Space, decisions: Mapping[str, Any], within: float) -> Candidate | None:
    """With each number moved into its range, if that takes at most this share of the range."""

    def choose(decision: Decision) -> Any:
        if decision.path not in decisions:
            raise SpecError(decision.path, "has no value")
        number = as_number(value := decisions[decision.path])
        with suppress(SpecError):
            return decision.checked(value)
        return _near(decision, number, within) if number is not None and decision.ordered else value

    with suppress(SpecError):
        return space.resolve(choose)
    return None


def _near(decision: Decision, number: float, within: float) -> float:
    """The number itself, if it is too far."""
    if decision.kind == "choice":
        near: float = min(decision.options, key=lambda option: abs(option - number))
        span = max(decision.options) - min(decision.options)
        return near if abs(near - number) <= within * span else number
    if decision.size == 1 or (decision.log and number <= 0):
        return number
    share = decision.share_of(number)
    return decision.quantile(min(max(share, 0), 1)) if -within <= share <= 1 + within else number


def backfill_key(decision: Decision) -> str:
    """Its path, less the numbers of the copies that a `repeat` makes."""
    return decision.field.removeprefix("spec.").removeprefix("parameters.")


def _put(owner: Any, keys: tuple[str | int, ...], value: Any) -> None:
    with suppress(LookupError, TypeError):
        for key in keys[:-1]:
            owner = owner[key]
        owner[keys[-1]] = value


def _is_decision(value: Any) -> bool:
    return sole_key(value) in DECISIONS and sole_key(value) != "const"


def _by_field(spec: Spec) -> dict[str, Any]:
    return dict(_parts(documents_of(spec), "spec"))


def _parts(value: Any, field: str) -> Iterator[tuple[str, Any]]:
    yield field, value
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _parts(item, f"{field}.{key}")
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _parts(item, f"{field}[{index}]")


def _holds(new: Any, old: Any) -> bool:
    """Whether the two are equal, but for keys that have been added."""
    if isinstance(new, dict) and isinstance(old, dict):
        return all(key in new and _holds(new[key], item) for key, item in old.items())
    if isinstance(new, list) and isinstance(old, list):
        return len(new) == len(old) and all(map(_holds, new, old))
    return canonical(new) == canonical(old)
