"""Reads a function for the libraries that it will import. It may have no source to read."""

from __future__ import annotations

import dis
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType, MethodType

# What import statements and a function's prologue consist of.
_PLAIN = {
    *("RESUME", "NOP", "EXTENDED_ARG", "COPY_FREE_VARS", "MAKE_CELL"),
    *("LOAD_CONST", "LOAD_SMALL_INT", "STORE_FAST", "STORE_DEREF"),
    *("IMPORT_NAME", "IMPORT_FROM", "POP_TOP", "SWAP", "ROT_TWO"),
}


def leading_imports(function: object) -> Iterator[tuple[str, tuple[str, ...]]]:
    """The absolute imports that come before its first other statement, with their names."""
    if not isinstance(function := _unwrapped(function), FunctionType):
        return
    operands = []
    for instruction in dis.get_instructions(function):
        if instruction.opname not in _PLAIN:
            return
        if instruction.opname.startswith("LOAD_"):
            operands.append(instruction.argval)
        elif instruction.opname == "IMPORT_NAME":
            level, names = operands[-2:]
            if level:
                return
            yield instruction.argval, names or ()


def names_used(function: object) -> set[str]:
    """By it, and by the functions of its module that it names."""
    names: set[str] = set()
    pending, seen = [_unwrapped(function)], set()
    home = getattr(pending[0], "__module__", None)
    while pending:
        each = pending.pop()
        if isinstance(each, FunctionType) and each.__module__ == home and each not in seen:
            seen.add(each)
            used = set(_names_in(each.__code__))
            names |= used
            pending += [each.__globals__.get(name) for name in used]
            for cell in each.__closure__ or ():
                with suppress(ValueError):  # it is empty
                    pending.append(cell.cell_contents)
    return names


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _unwrapped(function: object) -> object:
    while isinstance(function, (partial, MethodType)):
        function = function.func if isinstance(function, partial) else function.__func__
    return function
