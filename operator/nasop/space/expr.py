"""The arithmetic of `expr`: parsed by `ast` and interpreted here, never run by Python."""

import ast
import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

from nasop.api.errors import SpecError, did_you_mean, show
from nasop.space.values import DrawError, as_whole

MAX_LENGTH = 500
MAX_DEPTH = 50
MAX_MAGNITUDE = 1e100

Term = Callable[[Mapping[str, Any]], Any]


class NoItem(ValueError):
    pass


class Formula:
    GRAMMAR = (
        "an expr has + - * / // % **, min(a, ...), max(a, ...), round(a), round(a, digits), "
        "float(a) and indexing"
    )

    def __init__(self, text: Any, field: str) -> None:
        self.field = field
        self.names: set[str] = set()
        if not isinstance(text, str):
            raise SpecError(field, f'expected text such as "width // 2", not {show(text)}')
        if len(text) > MAX_LENGTH:
            raise SpecError(field, f"is {len(text)} characters long; the limit is {MAX_LENGTH}")
        self.text = " ".join(text.splitlines()).strip()
        try:
            tree = ast.parse(self.text, mode="eval").body
        except (SyntaxError, ValueError, MemoryError, RecursionError) as error:
            cause = error.msg if isinstance(error, SyntaxError) else "invalid syntax"
            raise SpecError(field, f"cannot read {show(self.text)}: {cause}") from None
        self.is_arithmetic = isinstance(tree, ast.BinOp | ast.UnaryOp | ast.Call)
        self._term = self._compile(tree, 0)
        while isinstance(tree, ast.Subscript):
            tree = tree.value
        called = {ast.unparse(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)}
        # It asks for a float, or only looks a value up.
        self.keeps_types = "float" in called or isinstance(tree, ast.Name)

    def evaluate(self, values: Mapping[str, Any]) -> Any:
        try:
            return self._term(values)
        except ZeroDivisionError:
            cause = "division by zero"
        except OverflowError:
            cause = f"a number is beyond {MAX_MAGNITUDE}"
        except ValueError as error:
            cause = str(error)
        given = ", ".join(f"{name} = {show(values[name])}" for name in sorted(self.names))
        raise DrawError(self.field, f"{cause} in {show(self.text)}" + (given and f", with {given}"))

    def _compile(self, tree: ast.expr, depth: int) -> Term:
        if depth > MAX_DEPTH:
            raise SpecError(self.field, f"is nested more than {MAX_DEPTH} deep")

        def apply(function: Callable[..., Any], *operands: ast.expr) -> Term:
            terms = [self._compile(operand, depth + 1) for operand in operands]
            return lambda values: function(*[term(values) for term in terms])

        def calculate(function: Callable[..., Any], *operands: ast.expr) -> Term:
            return apply(lambda *numbers: _number(function(*map(_number, numbers))), *operands)

        match tree:
            case ast.Constant(value=int() | float() as number) if abs(number) > MAX_MAGNITUDE:
                raise SpecError(self.field, f"a number is beyond {MAX_MAGNITUDE}")
            case ast.Constant(value=int() | float() | str() as constant):
                return lambda values: constant
            case ast.Name(id=name):
                self.names.add(name)
                return operator.itemgetter(name)
            case ast.List(elts=items):
                return apply(lambda *values: list(values), *items)
            case ast.Subscript(value=container, slice=key):
                return apply(item_of, container, key)
            case ast.UnaryOp(op=sign, operand=operand) if type(sign) in _OPERATORS:
                return calculate(_OPERATORS[type(sign)], operand)
            case ast.BinOp(left=left, op=sign, right=right) if type(sign) in _OPERATORS:
                return calculate(_OPERATORS[type(sign)], left, right)
            case ast.Call(func=ast.Name(id="round"), args=[_] | [_, _] as operands, keywords=[]):
                return calculate(_round, *operands)
            case ast.Call(func=ast.Name(id="float"), args=[operand], keywords=[]):
                return calculate(float, operand)
            case ast.Call(func=ast.Name(id="min" | "max" as name), args=[_, *_], keywords=[]):
                pick = min if name == "min" else max
                return apply(lambda *values: pick(_numbers(values)), *tree.args)
            case ast.Call(func=ast.Name(id=name)) if name not in _FUNCTIONS:
                hint = did_you_mean(name, _FUNCTIONS)
                raise SpecError(self.field, f"unknown function {show(name)}{hint}")
        part = show(ast.get_source_segment(self.text, tree))
        raise SpecError(self.field, f"{part} is not allowed; {self.GRAMMAR}")


def _number(value: Any) -> Any:
    if not isinstance(value, int | float):
        raise ValueError(f"{show(value)} is not a number")
    if abs(value) > MAX_MAGNITUDE:
        raise OverflowError
    return value


def _numbers(values: tuple[Any, ...]) -> list[Any]:
    items = values[0] if len(values) == 1 and isinstance(values[0], list) else values
    if not items:
        raise ValueError("min or max of an empty list")
    return [_number(item) for item in items]


def _power(base: float, exponent: float) -> Any:
    if base < 0 and exponent != int(exponent):
        raise ValueError("a fractional power of a negative number")
    # Checked first, because Python would work out 9 ** 9 ** 9 to the last digit.
    if base and exponent * math.log10(abs(base)) > math.log10(MAX_MAGNITUDE) + 1:
        raise OverflowError
    return base**exponent


def _round(number: float, digits: float | None = None) -> float:
    if digits is None:
        return round(number)
    if digits != int(digits) or abs(digits) > 100:
        raise ValueError(f"cannot round to {digits} digits")
    return round(number, int(digits))


def item_of(container: Any, key: Any) -> Any:
    if isinstance(container, dict) and isinstance(key, str) and key in container:
        return container[key]
    index = int(key) if isinstance(key, bool) else as_whole(key)
    if (
        isinstance(container, list)
        and index is not None
        and -len(container) <= index < len(container)
    ):
        return container[index]
    raise NoItem(f"{show(container)} has no item {show(key)}")


_FUNCTIONS = ("min", "max", "round", "float")
_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
}
