"""The conditions of `spec.forbid`: the arithmetic of `expr`, with comparisons and logic."""

import ast
import operator
from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any

from nasop.api.errors import SpecError, did_you_mean, show
from nasop.space.expr import MAX_DEPTH, Formula, NoItem, Term, item_of
from nasop.space.values import as_number, canonical

_WORDS = {"true": True, "false": False, "null": None}


class Condition(Formula):
    """It names parameters, or leads into `model` or `training`. Raises SpecError.

    A comparison with a value that is not active in a config is neither true nor false.
    """

    GRAMMAR = "a condition has the arithmetic of an expr, a.b, < <= > >= == != in, and, or and not"

    def __init__(self, text: str, field: str) -> None:
        self._comparisons: list[tuple[str, Term]] = []
        super().__init__(text, field)

    def holds(self, values: Mapping[str, Any]) -> bool:
        """Raises DrawError, as for text that is compared with a number."""
        return self._truth(self.evaluate(dict.fromkeys(self.names) | dict(values))) is True

    def check(self, known: set[str], examples: list[Mapping[str, Any]]) -> None:
        """A typo must not pass for a value that is never active."""
        for name in sorted(self.names - known):
            raise SpecError(
                self.field, f"unknown parameter {show(name)}{did_you_mean(name, known)}"
            )
        failures = []
        for values in examples:
            try:
                self.holds(values)
            except SpecError as error:
                failures.append(error)
        if examples and len(failures) == len(examples):
            raise SpecError(self.field, failures[0].cause)
        for text, comparison in self._comparisons if examples else []:
            if all(_is_undecided(comparison, values) for values in examples):
                raise SpecError(self.field, f"{show(text)} names a value that no config has")

    def _truth(self, value: Any) -> bool | None:
        if not isinstance(value, bool | None):
            raise SpecError(self.field, f"{show(value)} is not true or false in {show(self.text)}")
        return value

    def _compile(self, tree: ast.expr, depth: int) -> Term:
        def terms(*parts: ast.expr) -> list[Term]:
            return [self._compile(part, depth + 1) for part in parts]

        match tree if depth <= MAX_DEPTH else None:
            case ast.Name(id=word) if word in _WORDS:
                return lambda values: _WORDS[word]
            case ast.Constant(value=None):
                return lambda values: None
            case ast.Tuple(elts=items):
                return super()._compile(ast.List(items), depth)
            case ast.Attribute(value=owner, attr=key):
                [container] = terms(owner)
                return lambda values: item_of(container(values), key)
            case ast.Compare(left=left, ops=signs, comparators=rest) if _are_known(signs):
                comparison = _chain([_SIGNS[type(sign)] for sign in signs], terms(left, *rest))
                self._comparisons.append((ast.unparse(tree), comparison))
                return comparison
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return self._negation(*terms(operand))
            case ast.BoolOp(op=connective, values=operands):
                return self._connective(isinstance(connective, ast.Or), terms(*operands))
        return super()._compile(tree, depth)

    def _negation(self, operand: Term) -> Term:
        opposites = {True: False, False: True, None: None}
        return lambda values: opposites[self._truth(_or_unknown(operand, values))]

    def _connective(self, decisive: bool, operands: list[Term]) -> Term:
        """It stops at the first operand that settles it, so that one can guard the next."""

        def evaluate(values: Mapping[str, Any]) -> bool | None:
            is_known = True
            for operand in operands:
                if (truth := self._truth(_or_unknown(operand, values))) is decisive:
                    return decisive
                is_known &= truth is not None
            return (not decisive) if is_known else None

        return evaluate


def _chain(signs: list[Callable[[Any, Any], bool]], operands: list[Term]) -> Term:
    def compare(values: Mapping[str, Any]) -> bool:
        pairs = pairwise(operand(values) for operand in operands)
        return all(sign(*pair) for sign, pair in zip(signs, pairs, strict=True))

    return lambda values: _or_unknown(compare, values)


def _or_unknown(term: Term, values: Mapping[str, Any]) -> Any:
    try:
        return term(values)
    except NoItem:
        return None


def _is_undecided(comparison: Term, values: Mapping[str, Any]) -> bool:
    try:
        return comparison(values) is None
    except (ValueError, ArithmeticError, KeyError):
        return False


def _are_known(signs: list[ast.cmpop]) -> bool:
    return all(type(sign) in _SIGNS for sign in signs)


def _equals(left: Any, right: Any) -> bool:
    return canonical(left) == canonical(right)


def _is_in(item: Any, items: Any) -> bool:
    if not isinstance(items, list):
        raise ValueError(f"{show(items)} is not a list")
    return any(_equals(item, each) for each in items)


def _ordered(sign: Callable[[float, float], bool]) -> Callable[[Any, Any], bool]:
    def compare(*values: Any) -> bool:
        if None in values:  # as in a choice of null, 1 and 5
            raise NoItem
        left, right = map(as_number, values)
        if left is None or right is None:
            raise ValueError(f"{show(values[left is not None])} is not a number")
        return sign(left, right)

    return compare


_SIGNS: dict[type[ast.cmpop], Callable[[Any, Any], bool]] = {
    ast.Lt: _ordered(operator.lt),
    ast.LtE: _ordered(operator.le),
    ast.Gt: _ordered(operator.gt),
    ast.GtE: _ordered(operator.ge),
    ast.Eq: _equals,
    ast.NotEq: lambda left, right: not _equals(left, right),
    ast.In: _is_in,
    ast.NotIn: lambda item, items: not _is_in(item, items),
}
