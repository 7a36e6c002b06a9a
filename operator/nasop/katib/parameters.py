"""Katib's search parameters as decisions."""

import math
import re
from collections.abc import Container
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from nasop.api.errors import SpecError, show
from nasop.api.values import number_text
from nasop.katib.differences import Differences
from nasop.katib.source import Object, Parameter, Spec, plain, read_number
from nasop.space.values import as_number

_ONLY_UNIFORM = ("grid", "sobol", "cmaes", "hyperband", "pbt", "bayesianoptimization")
_IGNORE_STEPS = ("bayesianoptimization", "hyperband")
_HYPEROPT = ("random", "tpe")


@dataclass
class Parameters:
    values: Object = field(default_factory=dict)  # as in our `spec.parameters`
    names: dict[str, str] = field(default_factory=dict)  # ours, by Katib's

    def free_name(self, wanted: str) -> str:
        return _free(wanted, {*self.values, *self.names, *self.names.values()})


@dataclass(frozen=True)
class _Range:
    path: str
    low: Decimal
    high: Decimal
    step: Decimal | None
    whole: bool


def convert_parameters(
    spec: Spec, constants: dict[str, int], differences: Differences
) -> Parameters:
    if not spec.parameters:
        raise SpecError("spec.parameters", "is required")
    found = Parameters(names=_citable_names(spec.parameters, differences))
    algorithm = spec.algorithm.algorithm_name
    for index, parameter in enumerate(spec.parameters):
        path, name = f"spec.parameters[{index}].feasibleSpace", found.names[parameter.name]
        if parameter.name in constants:
            found.values[name] = constants[parameter.name]
            differences.add(path, f"left out, as hyperband sets {parameter.name} itself")
        elif parameter.parameter_type in ("categorical", "discrete"):
            found.values[name] = _choice(parameter, path, differences)
        else:
            span = _read_range(parameter, path, differences)
            shape = _distribution(parameter, span, algorithm, differences)
            _tell_of_the_step(span, shape, algorithm, differences)
            if shape in ("normal", "logNormal") and span.low < span.high:
                found.values |= _normal(name, span, shape, found, differences)
            else:
                found.values[name] = _uniform(span, log=shape == "logUniform")
    return found


def _citable_names(parameters: list[Parameter], differences: Differences) -> dict[str, str]:
    names: dict[str, str] = {}
    given = [parameter.name for parameter in parameters]
    for index, name in enumerate(given):
        path = f"spec.parameters[{index}].name"
        if name in names:
            raise SpecError(path, f"{show(name)} is given twice")
        citable = re.sub(r"[{}\[\]]", "_", name)
        names[name] = name if citable == name else _free(citable, [*given, *names.values()])
        if citable != name:
            text = f"{show(name)} becomes {show(names[name])}, as a reference cannot hold brackets"
            differences.add(path, text)
    return names


def _free(name: str, taken: Container[str]) -> str:
    while name in taken:
        name += "_"
    return name


def _choice(parameter: Parameter, path: str, differences: Differences) -> Object:
    space = parameter.feasible_space
    if not space.values:
        raise SpecError(f"{path}.list", f"is required for a {parameter.parameter_type} parameter")
    if space.min or space.max or space.step or space.distribution != "uniform":
        differences.add(path, "min, max, step and distribution are left out: only list counts")
    items: list[Any] = list(dict.fromkeys(space.values))
    if len(items) < len(space.values):
        differences.add(f"{path}.list", "a value that is repeated counts once")
    if parameter.parameter_type == "discrete" and all(map(_prints_alike, items)):
        items = [plain(Decimal(item)) for item in items]
        if any(isinstance(item, float) for item in items):  # beside which 1 would become 1.0
            items = [{"const": item} if isinstance(item, int) else item for item in items]
    return {"choice": items}


def _prints_alike(text: str) -> bool:
    """Whether the program still gets this very text, once it is a number."""
    number = as_number(text)
    return number is not None and abs(number) < 2**53 and number_text(plain(Decimal(text))) == text


def _read_range(parameter: Parameter, path: str, differences: Differences) -> _Range:
    space, whole = parameter.feasible_space, parameter.parameter_type == "int"
    low = read_number(space.min, f"{path}.min", whole=whole)
    high = read_number(space.max, f"{path}.max", whole=whole)
    step = read_number(space.step, f"{path}.step", whole=whole) if space.step else None
    if low > high:
        raise SpecError(path, f"min ({space.min}) is above max ({space.max})")
    if step is not None and float(step) <= 0:
        raise SpecError(f"{path}.step", f"must be above 0, not {space.step}")
    if space.values:
        differences.add(f"{path}.list", "left out: only min, max and step count for a range")
    return _Range(path, low, high, step, whole)


def _distribution(
    parameter: Parameter, span: _Range, algorithm: str, differences: Differences
) -> str:
    """The one that Katib draws from, which is not always the one that is written."""
    written, path = parameter.feasible_space.distribution, f"{span.path}.distribution"
    if algorithm == "grid" and not span.whole and span.step is None:
        raise SpecError(f"{span.path}.step", "is required for a double in a grid")
    if algorithm == "bayesianoptimization" and not span.whole:
        if float(span.low) <= 0:
            text = "uniform: Katib's bayesianoptimization wants a log scale, and so a min above 0"
            differences.add(path, text)
            return "uniform"
        if written != "logUniform":
            text = f"logUniform, not {written}, as every double is in Katib's bayesianoptimization"
            differences.add(path, text)
        return "logUniform"
    if algorithm in _ONLY_UNIFORM and written != "uniform":
        differences.add(path, f"uniform, not {written}, which Katib's {algorithm} ignores too")
        return "uniform"
    if written.startswith("log") and float(span.low) <= 0:
        raise SpecError(f"{span.path}.min", f"must be above 0 for {written}")
    return written


def _tell_of_the_step(span: _Range, shape: str, algorithm: str, differences: Differences) -> None:
    if span.step is None or (span.whole and span.step == 1):
        return
    path, is_offset = f"{span.path}.step", _steps(span.low, span) != int(_steps(span.low, span))
    if algorithm in _IGNORE_STEPS:
        differences.add(path, f"is kept, though Katib's {algorithm} ignores it")
    elif is_offset and shape != "uniform":
        differences.add(path, "values are the multiples of it that lie between min and max")
    elif is_offset and algorithm in _HYPEROPT:
        text = "values are min plus multiples of it; Katib rounds to its multiples, even past min"
        differences.add(path, text)


def _steps(value: Decimal, span: _Range) -> Decimal:
    return value / (span.step or 1)


def _uniform(span: _Range, *, log: bool) -> Object:
    keyword = ("logInt" if log else "int") if span.whole else ("logUniform" if log else "uniform")
    step = [] if span.step is None or (span.whole and span.step == 1) else [span.step]
    return {keyword: [plain(number) for number in (span.low, span.high, *step)]}


def _normal(
    name: str, span: _Range, shape: str, found: Parameters, differences: Differences
) -> Object:
    """As in Katib, min and max lie three standard deviations from the mean."""
    ends = [span.low, span.high]
    low, high = (end.ln() for end in ends) if shape == "logNormal" else ends
    decision = {shape: [plain(number) for number in ((low + high) / 2, (high - low) / 6, *ends)]}
    path = f"{span.path}.distribution"
    differences.add(path, f"{shape} is cut off at min and max; Katib draws 0.3% beyond them")
    if span.step is None and not span.whole:
        return {name: decision}
    drawn = found.free_name(re.sub(r"\W|^(?=\d)", "_", name, flags=re.ASCII) + "_unrounded")
    differences.add(path, f"{name} is rounded from a new parameter, {drawn}")
    return {drawn: decision, name: {"expr": _rounding(drawn, span)}}


def _rounding(name: str, span: _Range) -> str:
    step = span.step or Decimal(1)
    first, last = math.ceil(_steps(span.low, span)), math.floor(_steps(span.high, span))
    if first > last:
        raise SpecError(f"{span.path}.step", "no multiple of it lies between min and max")
    count = f"round({name})" if step == 1 else f"round({name} / {plain(step)})"
    if (first * step, last * step) != (span.low, span.high):
        count = f"min(max({count}, {first}), {last})"
    if step == int(step):
        return count if step == 1 else f"{count} * {plain(step)}"
    # Rounded again, or else three steps of 0.1 would be 0.30000000000000004.
    return f"round({count} * {plain(step)}, {-int(step.normalize().as_tuple().exponent)})"
