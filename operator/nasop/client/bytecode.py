"""Compiled code, as data to compare."""

from types import CodeType
from typing import Any


def code_fingerprint(value: Any) -> object:
    """Of a code object, all that decides what it does. Its `repr` is the same in every process."""
    if not isinstance(value, CodeType):
        return sorted(map(repr, value)) if isinstance(value, frozenset) else repr(value)
    names = value.co_names, value.co_varnames, value.co_freevars
    return value.co_code, names, [code_fingerprint(each) for each in value.co_consts]
