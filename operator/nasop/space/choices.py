"""The choices inside a module. A worker finds them, and `model.choices` then lists them."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from pydantic import TypeAdapter, ValidationError

from nasop.api.errors import SpecError, show
from nasop.api.spec import Spec
from nasop.space.nodes import Node, Resolution
from nasop.space.shared import Gate, Path, SharedSpace
from nasop.space.values import DrawError

CHOICES = "choices"
MODULE = "module"  # the kind of their space

Option = bool | int | float | str


@dataclass(frozen=True)
class ChoicePoint:
    label: str
    options: list[Option]
    ordered: bool = False
    # It is part of a network if, for one of these, each earlier label has one of these options.
    when: list[dict[str, list[Option]]] = field(default_factory=list)

    def is_active(self, chosen: Mapping[str, Any]) -> bool:
        return not self.when or any(
            all(chosen.get(label) in options for label, options in way.items()) for way in self.when
        )

    def checked(self, value: Any) -> Option:
        """For the value of a parameter that has its label as a name. Raises DrawError."""
        if value not in self.options:
            cause = f"is {show(value)}, but the model's choice of that name offers {self.options}"
            raise DrawError(f"spec.parameters.{self.label}", cause)
        return self.options[self.options.index(value)]


_POINTS = TypeAdapter(list[ChoicePoint])


def read_points(value: Any) -> list[ChoicePoint]:
    """Raises SpecError."""
    try:
        return _POINTS.validate_python(value)
    except ValidationError:
        cause = "is filled in by nasop; to fix or narrow a choice, put its label in spec.parameters"
        raise SpecError(f"spec.model.{CHOICES}", cause) from None


def points_to_json(points: Sequence[ChoicePoint]) -> list[dict[str, Any]]:
    listed: list[dict[str, Any]] = _POINTS.dump_python([*points], exclude_defaults=True)
    return listed


def module_name(model: Mapping[str, Any] | None) -> str | None:
    """Its factory or its pretrained model. One that is made of layers has none."""
    name = model and (model.get("factory") or model.get("pretrained"))
    return str(name) if name else None


def is_module(model: Mapping[str, Any] | None) -> bool:
    """Whether only a worker can build it."""
    return module_name(model) is not None


def awaits_choices(spec: Spec) -> bool:
    return is_module(spec.model) and CHOICES not in (spec.model or {})


def with_choices(spec: Spec, points: Sequence[ChoicePoint]) -> Spec:
    model = {CHOICES: points_to_json(points)} | (spec.model or {})
    return spec.model_copy(update={"model": model})


class Chosen(Node):
    """Resolves to the option of each label that is active."""

    def __init__(self, nodes: Sequence[tuple[ChoicePoint, Node]]) -> None:
        super().__init__(*(node for _, node in nodes))
        self._nodes = nodes

    def resolve(self, state: Resolution) -> dict[str, Option]:
        chosen: dict[str, Option] = {}
        for point, node in self._nodes:
            if point.is_active(chosen):
                chosen[point.label] = point.checked(node.resolve(state))
        return chosen


@dataclass(frozen=True)
class ChoiceSpace(SharedSpace):
    """A slot for each choice, which holds one of its options."""

    points: list[ChoicePoint]
    kind = MODULE

    def __str__(self) -> str:
        return "choices of " + "; ".join(f"{p.label} from {p.options}" for p in self.points)

    @cached_property
    def allowed(self) -> list[list[bool]]:
        columns = range(max(len(point.options) for point in self.points))
        return [[column < len(point.options) for column in columns] for point in self.points]

    @cached_property
    def rivals(self) -> list[list[Gate]]:
        return [[(point.label, option) for option in point.options] for point in self.points]

    def filling(self, slot: int, option: int) -> Option:
        return self.points[slot].options[option]

    def option_of(self, slot: int, filling: Option) -> int:
        return self.points[slot].options.index(filling)

    def gate(self, slot: int, filling: Option) -> Gate:
        return self.points[slot].label, filling

    def identity(self, path: Path) -> Hashable:
        return tuple(self.decisions(path).items())

    def decisions(self, path: Path, layer: str = "") -> dict[str, Any]:
        chosen: dict[str, Option] = {}
        for point, option in zip(self.points, path, strict=False):
            if point.is_active(chosen):
                chosen[point.label] = option
        return chosen

    def to_json(self) -> dict[str, Any]:
        return {CHOICES: points_to_json(self.points)}

    def path_of(self, given: Any, where: str) -> Path:
        """From a map of labels to options. Raises SpecError."""
        labels = [point.label for point in self.points]
        if not (isinstance(given, dict) and given.keys() <= set(labels)):
            raise SpecError(where, f"expected a map with the labels {labels}, not {show(given)}")
        path: Path = ()
        for point in self.points:
            is_active = point.is_active(self.decisions(path))
            if (option := given.get(point.label)) not in point.options and is_active:
                cause = f"expected one of {point.options}, not {show(option)}"
                raise SpecError(f"{where}.{point.label}", cause)
            path = (*path, option if is_active else point.options[0])
        return path


def narrowed(point: ChoicePoint, values: Sequence[Any]) -> ChoicePoint:
    """To those that a parameter takes, if they are known. Raises DrawError."""
    kept = [*map(point.checked, values)] or point.options
    return replace(point, options=[option for option in point.options if option in kept])
