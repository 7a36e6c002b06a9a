"""A search space, and the ways to get candidates from it."""

import math
import random
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice, repeat
from typing import Any

from nasop.api.errors import SpecError, did_you_mean
from nasop.api.spec import Spec
from nasop.api.units import counted
from nasop.space.choices import CHOICES, ChoiceSpace
from nasop.space.compiler import Compiler
from nasop.space.conditions import Condition
from nasop.space.decision import Decision
from nasop.space.matching import decisions_for
from nasop.space.nodes import Ask, Choose, Fractions, Resolution, Route
from nasop.space.shared import SharedSpace
from nasop.space.values import DrawError, canonical, config_key, entries_on

# Roughly how many values `count` and `cover` may each resolve.
_EFFORT = 500_000
_MAX_COVER = 5000
_COMPLETION_TRIES = 1000
_SURVEY_DRAWS = 100
_HOPELESS_DRAWS = 20_000


@dataclass(frozen=True)
class Parent:
    number: int  # as the searcher was told it
    passes_on_weights: bool = False


@dataclass(frozen=True)
class Candidate:
    """One point of a space: its decisions by path, its named parameters, and its config."""

    # The value of each active decision, by path, in the order in which they were asked.
    decisions: dict[str, Any]
    parameters: dict[str, Any]
    config: dict[str, Any]
    # Where the manifest declares each of the config's layers, each before those inside it.
    layer_fields: tuple[str, ...] = field(default=(), compare=False, repr=False)
    parent: Parent | None = field(default=None, compare=False, repr=False)

    @cached_property
    def key(self) -> str:
        """Equal for duplicates."""
        return config_key(self.config)


@dataclass(frozen=True)
class Count:
    assignments: int
    # False if counting was cut short, which leaves a lower bound.
    exact: bool

    def __str__(self) -> str:
        if self.assignments >= 10**18:
            return f"at least 10^{math.floor(math.log10(self.assignments))} assignments"
        return ("" if self.exact else "at least ") + counted(self.assignments, "assignment")


class Space:
    """The decisions under a spec's `parameters`, `model` and `training`. Raises SpecError."""

    def __init__(self, spec: Spec) -> None:
        compiler = Compiler(spec.parameters)
        documents = {"model": spec.model, "training": spec.training}
        if spec.model is not None:
            documents["training"] = spec.training or {}
        self._documents = {
            name: compiler.document(name, value)
            for name, value in documents.items()
            if value is not None
        }
        self._named = compiler.named
        self._declared = compiler.decisions
        # The fields of the decisions that settle which others are active.
        self.gates = compiler.gates()
        # The cell layers whose genotypes are searched, by their paths.
        self.cells = compiler.cells
        # The choices inside its module, as far as they are known.
        self.choices = ChoiceSpace(compiler.points) if compiler.points else None
        self._conditions = [
            Condition(text, f"spec.forbid[{index}]") for index, text in enumerate(spec.forbid or [])
        ]
        self._goals = compiler.goals
        self._has_formulas = compiler.has_formulas
        self._weight = 1 + sum(n.weight for n in (*self._named.values(), *self._documents.values()))

    @property
    def declared(self) -> list[Decision]:
        """One for each that the manifest holds, however often it is copied."""
        return list(self._declared.values())

    @property
    def shared(self) -> tuple[str, SharedSpace]:
        """What a supernet would hold, and the path of its layer. There must be just one."""
        [found] = [("", self.choices)] if self.choices else self.cells.items()
        return found

    @property
    def continuous(self) -> list[Decision]:
        """The declared decisions that have no end of values. Without any, the space is finite."""
        return [decision for decision in self.declared if decision.size is None]

    @property
    def searched_parameters(self) -> set[str]:
        """The named parameters that hold a decision."""
        return {name for name, node in self._named.items() if node.asks}

    def resolve(self, choose: Choose) -> Candidate:
        """The candidate that results when `choose` gives the value of each active decision.

        They are asked in a fixed order: named decisions by name, but each after those that it
        cites; then `model` and `training`, maps by sorted key and lists as written.
        Raises DrawError if these values give no config, and SpecError for one out of range.
        """
        return self._resolve(Resolution(choose, self._fractions))

    def _resolve(
        self, state: Resolution, before: Callable[[str, Resolution], None] = lambda *_: None
    ) -> Candidate:
        for name, node in self._named.items():
            before(name, state)
            state.names[name] = node.resolve(state)
        parameters = {name: state.names[name] for name in sorted(self._named)}
        config = {name: node.resolve(state) for name, node in self._documents.items()}
        if "model" not in config:
            config = {"parameters": state.copy(parameters, "spec.parameters"), **config}
        elif isinstance(model := config["model"], dict) and CHOICES in model:
            parameters |= model[CHOICES] if self.choices else model.pop(CHOICES)
        return Candidate(state.decisions, parameters, config, state.layer_fields)

    def draw(self, rng: random.Random) -> Candidate:
        """Returns a random candidate. Raises DrawError if the values drawn give no config."""
        # Of a generator's methods, Python keeps only random() the same between versions.
        return self.resolve(lambda decision: decision.quantile(rng.random()))

    def replay(self, values: Mapping[str, Any], rng: random.Random | None = None) -> Candidate:
        """The candidate with these values, by path. With `rng`, those left out are drawn.

        A named parameter may also be given by the value that it is to resolve to.
        Raises SpecError at the decision's path for a value that is missing, out of range, or
        belongs to no decision that is active beside the others.
        """
        seen: set[str] = set()
        drawn: set[str] = set()
        named = {
            name
            for name in values.keys() & self._named.keys()
            if isinstance(self._named[name], Ask) or name not in self._declared
        }
        by_path = {path: value for path, value in values.items() if path not in named}
        implied: dict[str, Any] = {}

        def imply(name: str, state: Resolution) -> None:
            if name in named:
                implied.update(decisions_for(self._named[name], values[name], name, state))

        def choose(decision: Decision) -> Any:
            seen.add(path := decision.path)
            if path in implied:
                value = implied[path]
                if canonical(decision.checked(by_path.get(path, value))) != canonical(value):
                    raise SpecError(path, "is given twice, with different values")
                return value
            if path in by_path:
                return by_path[path]
            if rng is None:
                raise SpecError(decision.path, "is active, but has no value")
            drawn.add(decision.field)
            return decision.quantile(rng.random())

        # A value inside a branch asks for that branch, so draw until it is taken.
        unused: set[str] = set()
        for _ in range(max(1, min(_COMPLETION_TRIES, _EFFORT // self._weight))):
            implied.clear()
            try:
                candidate = self._resolve(Resolution(choose, self._fractions), imply)
            except DrawError as error:
                if not drawn:
                    raise
                failure = error
                continue
            unused = by_path.keys() - candidate.decisions.keys()
            if not unused:
                return candidate
            if not drawn & self.gates:
                break
        raise self._not_active(min(unused - seen or unused), seen) if unused else failure

    def settled_by(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """The decisions that follow from these values, and that `replay` need not draw."""
        first, *others = (self.replay(values, random.Random(n)).decisions for n in range(8))
        return {k: v for k, v in first.items() if all(other.get(k) == v for other in others)}

    def overlap(self, values: dict[str, Any]) -> dict[str, Any]:
        """The values, by name or by path, that this space has a decision for, in range or not."""
        found = {}
        for decision in self.declared:  # in a map or a choice too, but not in a list
            keys = [key for key in decision.path.split(".") if not key.startswith("choice[")]
            value: Any = values
            for key in [decision.path] if decision.path in values else keys:
                value = value.get(key) if isinstance(value, dict) else None
            if value is not None and not isinstance(value, dict | list):
                found[decision.path] = value
        for name in values.keys() & self.searched_parameters:
            with suppress(SpecError):
                settled = self.settled_by({name: values[name]})
                found |= {
                    k: v for k, v in settled.items() if re.match(rf"{re.escape(name)}($|[.[])", k)
                }
        return found

    def decisions_giving(self, parameters: Mapping[str, Any]) -> dict[str, Any]:
        """Those that give every named parameter its value here. Raises SpecError."""
        found: dict[str, Any] = {}
        state = Resolution(lambda decision: found[decision.path], self._fractions)
        for name, node in self._named.items():
            if node.asks:
                if name not in parameters:
                    raise SpecError(name, "has no value")
                found |= decisions_for(node, parameters[name], name, state)
            try:
                state.names[name] = node.resolve(state)
            except KeyError as error:
                raise SpecError(str(error), "has no value") from None
        if any(canonical(state.names[k]) != canonical(v) for k, v in parameters.items()):
            raise SpecError("spec.parameters", "cannot take these values")
        return found

    def enumerate(self) -> Iterator[Candidate | DrawError]:
        """What each assignment of a finite space gives, lazily; the last decision moves fastest."""
        for decision in self.continuous:
            raise SpecError(decision.field, "is continuous, so its values cannot be listed")
        return (outcome for outcome, _ in self._walk(lambda decision: True))

    def count(self) -> Count | None:
        """How many assignments there are, duplicates included; None if there is no end."""
        if self.continuous:
            return None
        total, exact, effort = 0, True, _EFFORT
        for outcome, alike in self._walk(lambda decision: decision.field in self.gates):
            if effort <= 0:
                return Count(total, exact=False)
            effort -= self._weight
            total += alike
            exact = exact and isinstance(outcome, Candidate)
        return Count(total, exact)

    def cover(self) -> Iterator[Candidate]:
        """A few distinct candidates that between them show each option and each end of a range.

        Raises DrawError if one of them gives no config. On a vast space it stops early.
        """
        rng = random.Random(0)
        keys = set()
        for route in self._routes():
            candidate = self.resolve(_following(route, rng))
            if candidate.key not in keys:
                keys.add(candidate.key)
                yield candidate

    def examples(self) -> Iterator[Candidate]:
        """As `cover`, but with duplicates, and passing over what gives no config."""
        rng = random.Random(0)
        for route in self._routes():
            with suppress(DrawError):
                yield self.resolve(_following(route, rng))

    def check_drawable(self) -> None:
        """Raises DrawError if no config is found, after as many draws as a search would make."""
        if next(self.examples(), None):
            return
        rng = random.Random(0)
        tries = max(10, min(_HOPELESS_DRAWS, _EFFORT // self._weight))
        listed = [] if self.continuous else list(islice(self.enumerate(), tries))
        if any(isinstance(outcome, Candidate) for outcome in listed):
            return
        for _ in range(1 if 0 < len(listed) < tries else tries):
            try:
                self.draw(rng)
            except DrawError as error:
                failure = error
            else:
                return
        raise DrawError(failure.path, f"no config can be drawn: {failure.cause}")

    def forbidding(self, candidate: Candidate) -> Condition | None:
        """The first of `spec.forbid` that it meets. Raises SpecError if one makes no sense."""
        values = _values_in(candidate) if self._conditions else {}
        return next((each for each in self._conditions if each.holds(values)), None)

    def check_conditions(self) -> None:
        """Raises SpecError."""
        examples = [*map(_values_in, islice(self.examples(), 500))] if self._conditions else []
        labels = [point.label for point in self.choices.points] if self.choices else []
        for condition in self._conditions:
            condition.check({*self._named, *self._documents, *labels}, examples)

    def may_have(self, path: tuple[str, ...]) -> bool:
        """Whether `parameters` holds a value at `path` in some branch. Lists take "0", "1", ..."""
        return not path or any(node.may_have(rest) for node, rest in entries_on(path, self._named))

    def parameter_paths(self) -> set[str]:
        """For hints: the parameters, and keys that their maps are seen to have, as `a.b`."""
        paths = set(self._named)
        with suppress(DrawError):
            for candidate in islice(self.cover(), 20):
                paths.update(_key_paths(candidate.parameters, ""))
        return paths

    def _not_active(self, path: str, seen: set[str]) -> SpecError:
        known = {*seen, *self._declared, *self._named}
        if path in known:
            return SpecError(path, "is not active; set the decisions that lead to it")
        hint = did_you_mean(path, known)
        return SpecError(path, f"no active decision has this path{hint[:300]}")

    def _routes(self) -> Iterator[Route]:
        return islice(self._goals.routes(), max(10, min(_MAX_COVER, 4 * _EFFORT // self._weight)))

    @cached_property
    def _fractions(self) -> Fractions:
        """Found by trying, as `width / 2` is whole for some widths and not for others."""
        found: Fractions = {}
        rng, draws = random.Random(0), max(3, min(_SURVEY_DRAWS, _EFFORT // 50 // self._weight))
        routes = chain(islice(self._routes(), draws), repeat({}, draws))
        for route in routes if self._has_formulas else ():
            with suppress(DrawError):
                self._resolve(Resolution(_following(route, rng), found, is_survey=True))
        return found

    def _walk(
        self, varies: Callable[[Decision], bool]
    ) -> Iterator[tuple[Candidate | DrawError, int]]:
        """Turns the decisions that vary like an odometer, and holds the others still.

        With each outcome comes the number of assignments that the still ones could make of it.
        """
        digits: list[int] = []
        sizes: list[int] = []
        held: list[int] = []

        def choose(decision: Decision) -> Any:
            assert decision.size is not None
            if not varies(decision):
                held.append(decision.size)
                return decision.value_at(0)
            sizes.append(decision.size)
            if len(digits) < len(sizes):
                digits.append(0)
            return decision.value_at(digits[len(sizes) - 1])

        while True:
            outcome: Candidate | DrawError
            try:
                outcome = self.resolve(choose)
            except DrawError as error:
                outcome = error
            yield outcome, math.prod(held)
            while digits and digits[-1] + 1 == sizes[len(digits) - 1]:
                digits.pop()
            if not digits:
                return
            digits[-1] += 1
            sizes.clear()
            held.clear()


def _values_in(candidate: Candidate) -> Mapping[str, Any]:
    return candidate.config | candidate.parameters


def _following(route: Route, rng: random.Random) -> Choose:
    return lambda d: route[d.field] if d.field in route else d.quantile(rng.random())


def _key_paths(value: Any, prefix: str) -> Iterator[str]:
    for key, item in value.items() if isinstance(value, dict) else ():
        yield prefix + key
        yield from _key_paths(item, f"{prefix}{key}.")
