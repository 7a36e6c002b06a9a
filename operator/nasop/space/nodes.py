"""The compiled form of a space: a tree that resolves to plain values."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import Any

from nasop.api.errors import show
from nasop.space.decision import Decision
from nasop.space.expr import Formula
from nasop.space.points import Position, fractions_in, points_only_at
from nasop.space.values import DrawError, as_whole, entries_on

MAX_COPIES = 1000
MAX_VALUES = 100_000
# Stands in a path for the number of a copy, until that copy is made.
COPY = "\0"
_MAX_CASES = 1000

Choose = Callable[[Decision], Any]
# Values for some decisions, by field.
Route = Mapping[str, Any]
# A value that a node is known to take, and the decisions that lead there.
Case = tuple[Any, Route]
# Where the value of each `expr` can be fractional, by field.
Fractions = dict[str, set[Position]]


class Resolution:
    """The state of one pass over the tree."""

    def __init__(self, choose: Choose, fractions: Fractions, *, is_survey: bool = False) -> None:
        self.choose = choose
        self.fractions = fractions
        self.is_survey = is_survey  # which adds to `fractions`
        self.decisions: dict[str, Any] = {}
        self.names: dict[str, Any] = {}
        self.copies: tuple[int, ...] = ()
        self.layer_fields: tuple[str, ...] = ()
        self.work = 0

    def spend(self, values: int, field: str) -> None:
        """Bounds what compiling cannot foresee: sizes that come from an `expr`."""
        self.work += values
        # Nested copies are counted at each level, hence the margin.
        if self.work > 10 * MAX_VALUES:
            raise DrawError(field, f"expands to more than {MAX_VALUES:,} values")

    def copy(self, value: Any, field: str) -> Any:
        """Candidates share no list or map, with each other or with the space."""
        if isinstance(value, dict):
            self.spend(len(value), field)
            return {key: self.copy(item, field) for key, item in value.items()}
        if isinstance(value, list):
            self.spend(len(value), field)
            return [self.copy(item, field) for item in value]
        return value


class Node(ABC):
    def __init__(self, *parts: "Node") -> None:
        # What its value depends on, cited nodes included.
        self.parts = parts
        # Whether resolving it may ask for a decision.
        self.asks: bool = any(part.asks for part in parts)
        self.depth: int = 1 + max((part.depth for part in parts), default=0)
        # The most values that it resolves to, as far as that is known beforehand.
        self.weight: int = 1 + sum(part.weight for part in parts)

    @cached_property
    def cases(self) -> list[Case]:
        return list(islice(self.find_cases(), _MAX_CASES))

    def find_cases(self) -> Iterable[Case]:
        return ()

    @abstractmethod
    def resolve(self, state: Resolution) -> Any: ...

    def may_have(self, path: tuple[str, ...]) -> bool:
        """Whether some value of it holds something at `path`."""
        return not path


class Scalar(Node):
    def __init__(self, value: Any) -> None:
        super().__init__()
        self.value = value

    def find_cases(self) -> Iterable[Case]:
        return [(self.value, {})]

    def resolve(self, state: Resolution) -> Any:
        return self.value


class Map(Node):
    def __init__(self, items: dict[str, Node]) -> None:
        super().__init__(*items.values())
        self.items = items

    def resolve(self, state: Resolution) -> dict[str, Any]:
        return {key: item.resolve(state) for key, item in self.items.items()}

    def may_have(self, path: tuple[str, ...]) -> bool:
        return not path or any(item.may_have(rest) for item, rest in entries_on(path, self.items))


class Items(Node):
    def __init__(self, items: list[Node]) -> None:
        super().__init__(*items)
        self.items = items

    def resolve(self, state: Resolution) -> list[Any]:
        return [item.resolve(state) for item in self.items]

    def may_have(self, path: tuple[str, ...]) -> bool:
        return not path or (
            _is_index(path[0], len(self.items)) and self.items[int(path[0])].may_have(path[1:])
        )


class Ask(Node):
    """A decision whose value is the answer itself."""

    def __init__(self, decision: Decision, *parts: Node) -> None:
        super().__init__(*parts)
        self.decision = decision
        self.asks = True
        self._by_copies: dict[tuple[int, ...], Decision] = {(): decision}

    def find_cases(self) -> Iterable[Case]:
        return [(value, {self.decision.field: value}) for value in landmarks(self.decision)]

    def resolve(self, state: Resolution) -> Any:
        decision = self.in_copy(state.copies)
        value = decision.checked(state.choose(decision))
        value = state.decisions[decision.path] = int(value) if decision.is_whole else value
        return value

    def in_copy(self, copies: tuple[int, ...]) -> Decision:
        if copies not in self._by_copies:
            path = self.decision.path
            for number in copies:
                path = path.replace(COPY, str(number), 1)
            self._by_copies[copies] = replace(self.decision, path=path)
        return self._by_copies[copies]


class Choice(Ask):
    def __init__(self, decision: Decision, items: list[Node]) -> None:
        super().__init__(decision, *items)
        self.items = items
        self.weight = max(item.weight for item in items)

    def find_cases(self) -> Iterable[Case]:
        for option, item in zip(self.decision.options, self.items, strict=True):
            for value, route in item.cases:
                yield value, {self.decision.field: option, **route}

    def resolve(self, state: Resolution) -> Any:
        decision = self.in_copy(state.copies)
        index = decision.index_of(state.choose(decision))
        state.decisions[decision.path] = state.copy(decision.options[index], decision.field)
        return self.items[index].resolve(state)

    def may_have(self, path: tuple[str, ...]) -> bool:
        return any(item.may_have(path) for item in self.items)


class Index(Node):
    """The number of the copy that is being resolved."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name

    def resolve(self, state: Resolution) -> Any:
        return state.names[self.name]


class Cite(Node):
    """The value of a named decision or of an index."""

    def __init__(self, name: str, target: Node, field: str) -> None:
        super().__init__(target)
        self.name, self.target, self.field = name, target, field
        self.asks = False
        # Citations can reach one target by exponentially many ways.
        self._answers: dict[tuple[str, ...], bool] = {}

    def find_cases(self) -> Iterable[Case]:
        return self.target.cases

    def resolve(self, state: Resolution) -> Any:
        return state.copy(state.names[self.name], self.field)

    def may_have(self, path: tuple[str, ...]) -> bool:
        if path not in self._answers:
            self._answers[path] = self.target.may_have(path)
        return self._answers[path]


class Expr(Node):
    def __init__(self, formula: Formula, cited: list[Node]) -> None:
        super().__init__(*cited)
        self.formula = formula
        self.asks = False
        self.weight = 1

    def resolve(self, state: Resolution) -> Any:
        field = self.formula.field
        value = state.copy(self.formula.evaluate(state.names), field)
        if self.formula.keeps_types:
            return value
        if state.is_survey:
            state.fractions.setdefault(field, set()).update(fractions_in(value))
        return points_only_at(value, state.fractions.get(field, set()))

    def may_have(self, path: tuple[str, ...]) -> bool:
        return not path or not self.formula.is_arithmetic


class Whole(Node):
    """A count, a position or a switch, from 0 to `most`."""

    def __init__(self, inner: Node, most: int, field: str) -> None:
        super().__init__(inner)
        self.inner, self.most, self.field = inner, most, field
        # Set now, so that a bad value in any branch is refused at once.
        self.cases = [(self._checked(value), route) for value, route in inner.cases]

    def resolve(self, state: Resolution) -> int:
        return self._checked(self.inner.resolve(state))

    def _checked(self, value: Any) -> int:
        if type(value) is int and 0 <= value <= self.most:
            return value
        # Where only 0 and 1 will do, they may be written as false and true.
        whole = int(value) if isinstance(value, bool) and self.most == 1 else as_whole(value)
        if whole is None or not 0 <= whole <= self.most:
            wanted = (
                "false, true, 0 or 1" if self.most == 1 else f"a whole number from 0 to {self.most}"
            )
            raise DrawError(self.field, f"expected {wanted}, not {show(value)}")
        return whole


class Copies(Node):
    """A `list` or a `repeat`: the body is resolved afresh for each item."""

    def __init__(self, times: Whole, index: str | None, body: Node) -> None:
        super().__init__(times, body)
        self.times, self.index, self.body = times, index, body
        self.weight = 1 + body.weight * max((count for count, _ in times.cases), default=1)

    def resolve(self, state: Resolution) -> list[Any]:
        times = self.times.resolve(state)
        state.spend(times * self.body.weight, self.times.field)
        return self.in_each(times, state, lambda _: self.body.resolve(state))

    def in_each(self, times: int, state: Resolution, visit: Callable[[int], Any]) -> list[Any]:
        outer, items = state.copies, []
        try:
            for number in range(times):
                state.copies = (*outer, number)
                if self.index is not None:
                    state.names[self.index] = number
                items.append(visit(number))
        finally:
            state.copies = outer
        return items

    def may_have(self, path: tuple[str, ...]) -> bool:
        return not path or (_is_index(path[0], MAX_COPIES) and self.body.may_have(path[1:]))


def sources(*roots: Node) -> Iterator[str]:
    """The fields of the decisions that these nodes depend on, cited ones included."""
    pending, seen = list(roots), set(roots)
    while pending:
        node = pending.pop()
        if isinstance(node, Ask):
            yield node.decision.field
        pending += [part for part in dict.fromkeys(node.parts) if part not in seen]
        seen.update(node.parts)


def landmarks(decision: Decision) -> list[Any]:
    """Each option of a choice; both ends of a range, and a value between that shows its step."""
    if decision.kind == "choice":
        return list(decision.options)
    if decision.size is not None:
        indexes = {0, min(1, decision.size - 1), decision.size - 1}
        return [decision.value_at(index) for index in sorted(indexes)]
    if decision.kind == "normal":
        return [decision.quantile(share) for share in (0.001, 0.5, 0.999)]
    return [decision.low, decision.quantile(0.382), decision.high]


def _is_index(key: str, length: int) -> bool:
    return key.isdecimal() and len(key) < 10 and int(key) < length
