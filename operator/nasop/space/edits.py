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
from nasop.space.decision import Decision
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
    """A new key in a parameter's map is one too."""
    return [each for each in constant_changes(old.parameters, new.parameters) if each.old is UNSET]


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

    def filled(self, parameters: dict[str, Any]) -> dict[str, Any]:
        """An earlier config's, with those that have been added since."""
        filled = copy.deepcopy(parameters) if self._added else parameters
        for change in self._added:
            owner: Any = filled
            with suppress(LookupError, TypeError):
                for key in change.keys[:-1]:
                    owner = owner[key]
                owner[change.keys[-1]] = self._backfill[change.path]
        return filled

    def place(self, earlier: Candidate) -> Placement:
        """Its parameters are filled already."""
        with suppress(SpecError):
            found = self._space.resolve(_Chooser(self, earlier, self._named(earlier)))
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

    def earlier_value(self, decision: Decision, field: str, chosen: Any) -> Any:
        """Of one that is written in place, and was at `field`. `chosen` is what was drawn there."""
        was = self._was.get(field, UNSET)
        if chosen is UNSET:
            chosen = self._backfill.get(decision.path, UNSET) if was is UNSET else was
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

    def __init__(self, migration: Migration, earlier: Candidate, named: dict[str, Any]) -> None:
        self._migration, self._decisions, self._named = migration, earlier.decisions, named
        self._moves: list[
            tuple[str, str]
        ] = []  # today's prefix and the earlier one, outermost first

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
