"""Turns a spec's documents into nodes, and finds the mistakes in every branch."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

from nasop.api.errors import SpecError, did_you_mean, show
from nasop.space import cells, choices, layers, nodes, syntax
from nasop.space.cover import Goals, Way
from nasop.space.decision import Decision
from nasop.space.expr import Formula
from nasop.space.nodes import COPY, MAX_COPIES, MAX_VALUES, Node, Whole
from nasop.space.points import choice_with_points, points_only_at
from nasop.space.ranges import RANGES, parse_range
from nasop.space.syntax import MAX_DEPTH, sole_key
from nasop.space.values import is_number

MAX_PERMUTED = 16


@dataclass(frozen=True)
class Place:
    """Where a value stands: in the manifest, in decisions' paths, and in which branch."""

    field: str
    path: str
    depth: int = 0
    # What a map here would be: "model", "layer", a kind of layer that holds layers, or plain data.
    role: str | None = None
    indexes: tuple[str, ...] = ()
    way: Way = Way()  # noqa: RUF009 - it is immutable

    def down(self, step: str, path_step: str | None = None) -> Self:
        path = self.path + (step if path_step is None else path_step)
        return replace(self, field=self.field + step, path=path, depth=self.depth + 1)

    def listing(self) -> Self:
        """The same place, for a list. Its items are layers or plain data."""
        return self if self.role == "layer" else replace(self, role=None)

    def behind(self, gate: Whole) -> Self:
        """The same place, reached only when `gate` is above 0."""
        return replace(self, way=self.way.through(gate))


Compile = Callable[[Any, Place], Node]


class Compiler:
    def __init__(self, parameters: dict[str, Any]) -> None:
        # Each comes after those that it cites.
        self.named: dict[str, Node] = {}
        self.decisions: dict[str, Decision] = {}
        self.cells: dict[str, cells.CellSpace] = {}
        self.points: list[choices.ChoicePoint] = []
        self.goals = Goals()
        self.has_formulas = False
        self._parameters = parameters
        self._citing: list[str] = []
        self._gate_choices: set[str] = set()
        self._gate_values: list[Node] = []
        syntax.check_json(parameters, "spec.parameters")
        for name in sorted(parameters):
            self._parameter(name, 0)

    def document(self, name: str, value: Any) -> Node:
        syntax.check_json(value, f"spec.{name}")
        return self._value(
            value, Place(f"spec.{name}", name, role=name if name == "model" else None)
        )

    def gates(self) -> set[str]:
        """The fields of the decisions that settle which others are active."""
        return {*self._gate_choices, *nodes.sources(*self._gate_values)}

    def _parameter(self, name: str, depth: int) -> Node:
        if name not in self.named:
            place = Place(f"spec.parameters.{name}", name, depth)
            syntax.check_named(self._parameters[name], place.field)
            self._citing.append(name)
            self.named[name] = self._value(self._parameters[name], place)
            self._citing.pop()
        return self.named[name]

    def _value(self, value: Any, place: Place) -> Node:
        if place.depth > MAX_DEPTH:
            raise SpecError(place.field, f"is nested or cited more than {MAX_DEPTH} deep")
        keyword = sole_key(value)
        if keyword in syntax.DECISIONS:
            node = self._decision(keyword, value[keyword], place)
        elif isinstance(value, dict):
            syntax.check_plain_map(value, place.field)
            node = nodes.Map({key: self._entry(key, value, place) for key in sorted(value)})
        elif isinstance(value, list):
            node = nodes.Items(self._each(value, place.listing(), self._value))
        else:
            node = nodes.Scalar(value)
        return _within_limits(node, place)

    def _entry(self, key: str, entries: dict[str, Any], place: Place) -> Node:
        value, role = entries[key], place.role
        place = replace(place.down(f".{key}"), role=None)
        if role == "layer" and sole_key(entries) in layers.NESTED:
            return self._value(value, replace(place, role=key))
        is_map = isinstance(value, dict) and sole_key(value) not in syntax.DECISIONS
        if role == "layer" and sole_key(entries) in cells.FAMILIES and is_map:
            return self._cells(key, dict(value), place)
        if role == "model" and key == choices.CHOICES:
            return choices.Chosen([(p, self._point(p, place)) for p in choices.read_points(value)])
        if role == "model" and key == "layers":
            return layers.Flattened(self._layer_list(value, place))
        if role in layers.NESTED and key in layers.NESTED[role]:
            return (self._branches if key == layers.BRANCHES else self._layer_list)(value, place)
        return self._value(value, place)

    def _cells(self, kind: str, settings: dict[str, Any], place: Place) -> Node:
        def choose(path: str, options: list[Any]) -> Node:
            return self._choice(options, place.down(f".{path}"), self._value)

        made = {}
        if "genotype" not in settings:
            space = self.cells[place.path] = cells.CellSpace.read(kind, settings, place.field)
            made["genotype"] = space.genotype(choose)
        return nodes.Map(
            made | {key: self._entry(key, settings, place) for key in sorted(settings)}
        )

    def _point(self, point: choices.ChoicePoint, place: Place) -> Node:
        """Its label is its decision's path, unless a parameter of that name decides it."""
        gating = {label for way in point.when for label in way}
        self._gate_choices |= {self.decisions[g].field for g in gating if g in self.decisions}
        place = replace(place.down(f".{point.label}"), path=point.label)
        if point.label in self._parameters:
            target = self._cited(point.label, place, place.field)
            self.points.append(choices.narrowed(point, _values_of(target)))
            return nodes.Cite(point.label, target, place.field)
        self.points.append(point)
        options = tuple(point.options)
        decision = Decision(
            path=place.path,
            field=place.field,
            kind="choice",
            options=options,
            ordered=point.ordered,
        )
        return nodes.Choice(self._declare(decision, place), [*map(nodes.Scalar, options)])

    def _each(self, values: list[Any], place: Place, compile_item: Compile) -> list[Node]:
        return [compile_item(value, place.down(f"[{i}]")) for i, value in enumerate(values)]

    def _decision(self, keyword: str, body: Any, place: Place) -> Node:
        field = f"{place.field}.{keyword}"
        if keyword in RANGES:
            return nodes.Ask(
                self._declare(parse_range(keyword, body, place.path, place.field), place)
            )
        if keyword == "choice":
            return self._choice(body, place, self._value)
        if keyword == "list":
            return self._list(body, place.listing(), self._value)
        if keyword == "param":
            return nodes.Cite(body, self._cited(body, place, field), field)
        if keyword == "const":
            return _constant(body)
        formula = Formula(body, field)
        if not formula.names:
            value = formula.evaluate({})
            return _constant(value if formula.keeps_types else points_only_at(value, set()))
        self.has_formulas = True
        return nodes.Expr(formula, [self._cited(n, place, field) for n in sorted(formula.names)])

    def _list(self, body: Any, place: Place, compile_item: Compile) -> Node:
        place = place.down(".list", "")
        body = syntax.fields_of(body, place.field, ("length", "of"), ("index",))
        return self._copies(body, place, "length", "of", compile_item)

    def _choice(self, items: Any, place: Place, compile_item: Compile) -> Node:
        inside = place.down(".choice")
        if not isinstance(items, list) or not items:
            raise SpecError(inside.field, f"expected a list of one item or more, not {show(items)}")
        items = choice_with_points(items)
        options = tuple(_recorded(item, i) for i, item in enumerate(items))
        decision = Decision(
            path=place.path,
            field=place.field,
            kind="choice",
            options=options,
            ordered=all(map(is_number, options)),
        )
        self._declare(decision, place)
        compiled = []
        for i, item in enumerate(items):
            way = place.way.taking({place.field: options[i]})
            compiled.append(compile_item(item, replace(inside.down(f"[{i}]"), way=way)))
        if any(item.asks for item in compiled):
            self._gate_choices.add(place.field)
        return nodes.Choice(decision, compiled)

    def _declare(self, decision: Decision, place: Place) -> Decision:
        path = decision.path.replace(COPY, "0")
        if path in self.decisions:
            other = self.decisions[path].field
            raise SpecError(place.field, f"has the same path, {show(path)}, as {other}; rename one")
        self.decisions[path] = decision
        self.goals.add_decision(decision, place.way)
        return decision

    def _cited(self, name: Any, place: Place, field: str) -> Node:
        if not isinstance(name, str):
            raise SpecError(field, f"expected a parameter's name, not {syntax.show_name(name)}")
        if name in place.indexes:
            return nodes.Index(name)
        if name not in self._parameters:
            hint = did_you_mean(name, [*self._parameters, *place.indexes])
            raise SpecError(field, f"unknown parameter {show(name)}{hint}")
        if name in self._citing:
            circle = " -> ".join([*self._citing[self._citing.index(name) :], name])
            raise SpecError(field, f"parameters cite each other in a cycle: {circle}")
        target = self._parameter(name, place.depth + 1)
        self.goals.add_citation(target, place.way)
        return target

    def _layer_list(self, value: Any, place: Place) -> Node:
        if not isinstance(value, list) and sole_key(value) not in syntax.DECISIONS:
            raise SpecError(place.field, f"expected a list of layers, not {show(value)}")
        return self._layers(value, place)

    def _branches(self, value: Any, place: Place) -> Node:
        keyword = sole_key(value)
        if isinstance(value, list):
            return nodes.Items(self._each(value, place, self._layers))
        if keyword == "choice":
            return self._choice(value[keyword], place, self._branches)
        if keyword == "list":
            return self._list(value[keyword], place, self._layers)
        if keyword not in syntax.DECISIONS:
            hint = "; for a number of them, write {list: {length, of}}" * (keyword == "repeat")
            raise SpecError(place.field, f"expected a list of branches, not {show(value)}{hint}")
        return self._value(value, place)

    def _layers(self, value: Any, place: Place) -> Node:
        keyword = sole_key(value)
        node: Node
        if isinstance(value, list):
            node = nodes.Items(self._each(value, place, self._layers))
        elif keyword == "choice":
            node = self._choice(value[keyword], place, self._layers)
        elif keyword in syntax.STRUCTURES:
            node = self._structure(keyword, value[keyword], place.down(f".{keyword}"))
        else:
            node = layers.Layer(self._value(value, replace(place, role="layer")), place.field)
        return _within_limits(node, place)

    def _structure(self, keyword: str, body: Any, place: Place) -> Node:
        if keyword == "repeat":
            body = syntax.fields_of(body, place.field, ("times", "layers"), ("index",))
            return self._copies(body, place, "times", "layers", self._layers)
        inside = place.down(".layers")
        if keyword == "optional":
            body = syntax.fields_of(body, place.field, ("layers",), ("when",))
            when = self._whole(body.get("when", {"choice": [False, True]}), 1, place.down(".when"))
            block = self._gated(when, body["layers"], inside, self._layers)
            return layers.Optional(when, block)

        body = syntax.fields_of(body, place.field, ("layers",), ("order",))
        if not isinstance(body["layers"], list) or len(body["layers"]) > MAX_PERMUTED:
            raise SpecError(inside.field, f"expected a list of at most {MAX_PERMUTED} layers")
        last = math.factorial(len(body["layers"])) - 1
        place = place.down(".order")
        if "order" in body:
            order = self._whole(body["order"], last, place)
        else:
            fresh = replace(parse_range("int", [0, last], place.path, place.field), ordered=False)
            order = Whole(nodes.Ask(self._declare(fresh, place)), last, place.field)
        return layers.Permutation(order, self._each(body["layers"], inside, self._layers))

    def _copies(
        self, body: dict[str, Any], place: Place, count: str, content: str, compile_copy: Compile
    ) -> Node:
        times = self._whole(body[count], MAX_COPIES, place.down(f".{count}"))
        # A list's items go by their number alone: widths[0], not widths[0].of.
        inside = place.down(f".{content}", f"[{COPY}]" + ("" if content == "of" else ".layers"))
        index = body.get("index")
        if index is not None:
            field = f"{place.field}.index"
            if not isinstance(index, str) or not index.isidentifier():
                raise SpecError(field, f"expected a name such as i, not {syntax.show_name(index)}")
            if index in self._parameters or index in place.indexes:
                raise SpecError(field, f"{show(index)} already names a parameter or an outer index")
            inside = replace(inside, indexes=(*place.indexes, index))
        return nodes.Copies(times, index, self._gated(times, body[content], inside, compile_copy))

    def _gated(self, gate: Whole, value: Any, place: Place, compile_body: Compile) -> Node:
        place = place.behind(gate)
        self.goals.add_branch(place.way)
        body = compile_body(value, place)
        if body.asks:
            self._gate_values.append(gate)
        return body

    def _whole(self, value: Any, most: int, place: Place) -> Whole:
        syntax.check_named(value, place.field)
        if isinstance(value, dict | list) and sole_key(value) is None:
            raise SpecError(
                place.field, f"expected a single value or a decision, not {show(value)}"
            )
        return Whole(self._value(value, place), most, place.field)


def _within_limits(node: Node, place: Place) -> Node:
    if node.weight > MAX_VALUES:
        raise SpecError(place.field, f"can expand to more than {MAX_VALUES:,} values")
    if node.depth > 2 * MAX_DEPTH:
        raise SpecError(place.field, f"is nested or cited more than {MAX_DEPTH} deep")
    return node


def _values_of(node: Node) -> list[Any]:
    if isinstance(node, nodes.Ask) and node.decision.kind != "choice" and node.decision.size:
        return [*map(node.decision.value_at, range(min(node.decision.size, MAX_VALUES)))]
    return [value for value, _ in node.cases]


def _constant(value: Any) -> Node:
    if isinstance(value, dict):
        return nodes.Map({key: _constant(value[key]) for key in sorted(value)})
    if isinstance(value, list):
        return nodes.Items([_constant(item) for item in value])
    return nodes.Scalar(value)


def _recorded(item: Any, position: int) -> Any:
    """What stands for a choice's item in a trial's decisions."""
    if sole_key(item) == "const":
        return item["const"]
    return item if _is_plain(item) else {"option": position}


def _is_plain(value: Any) -> bool:
    if isinstance(value, dict):
        is_special = sole_key(value) in (*syntax.DECISIONS, *syntax.STRUCTURES)
        return not is_special and all(map(_is_plain, value.values()))
    return not isinstance(value, list) or all(map(_is_plain, value))
