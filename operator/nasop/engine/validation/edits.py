"""Which edits of the space leave a run's scores comparable."""

import re
from collections.abc import Iterator, Set
from contextlib import suppress
from itertools import pairwise
from typing import Any

from nasop.api.changes import ARGUMENTS, SPACE, START_AFRESH, UNSET, forbidden_changes, refusal
from nasop.api.errors import SpecError
from nasop.api.one_shot import one_shot_settings
from nasop.api.scalars import read_scalar
from nasop.api.spec import Spec
from nasop.engine.runtime import only_passes_additions
from nasop.space import Space
from nasop.space.edits import (
    added_parameters,
    adds_decisions,
    backfill_key,
    changes_model,
    constant_changes,
    documents_of,
    names_cited,
    promoted,
)
from nasop.space.syntax import sole_key
from nasop.space.values import canonical

_ONE_CITATION = re.compile(r"([^$]*)\$\{params\.([^{}]+)\}([^$]*)")


def changes_space(old: Spec, new: Spec) -> bool:
    return canonical(documents_of(old)) != canonical(documents_of(new))


def refusals(old: Spec, new: Spec, labels: Set[str] = frozenset()) -> list[SpecError]:
    """What keeps `new` from continuing a run that has results. Both have passed check_spec.

    `labels` are those of the choices in its module.
    """
    was, now = old.to_json(), new.to_json()
    if old.run != new.run or not changes_space(old, new):
        return forbidden_changes(was, now, SPACE)
    backfill = backfill_of(old, new)
    found = forbidden_changes(was, now, SPACE | ARGUMENTS) or [
        *_in_space(old, new, {*backfill, *labels, *promoted(old, new)})
    ]
    if found or not (arguments := forbidden_changes(was, now, SPACE)):
        return found
    return [] if only_passes_additions(old, new, backfill) else arguments


def backfill_of(old: Spec, new: Spec) -> dict[str, Any]:
    """`search.backfill`, and for a parameter that takes the place of a constant, that constant."""
    added = {change.path for change in added_parameters(old, new)}
    replaced = dict(_replaced(old.to_json(), new.to_json())) if added else {}
    return {name: replaced[name] for name in added & replaced.keys()} | (new.search.backfill or {})


def _replaced(old: Any, new: Any) -> Iterator[tuple[str, Any]]:
    """Where `new` cites a parameter and `old` has a plain value: the name, and that value."""
    if sole_key(new) == "param" and isinstance(old, int | float | str):
        yield str(new["param"]), old
    elif isinstance(old, dict) and isinstance(new, dict):
        for key in old.keys() & new.keys():
            yield from _replaced(old[key], new[key])
    elif isinstance(old, list) and isinstance(new, list):
        for pair in zip(old, new, strict=True) if len(old) == len(new) else _alike(old, new):
            yield from _replaced(*pair)
    elif isinstance(new, str) and (cited := _ONE_CITATION.fullmatch(new)):
        before, name, after = cited.groups()
        if isinstance(old, int | float) and not (before or after):
            yield name, old
        elif found := re.fullmatch(f"{re.escape(before)}([^$]+){re.escape(after)}", str(old)):
            with suppress(ValueError):
                yield name, read_scalar(found[1], None, plain=True)


def _alike(old: list[Any], new: list[Any]) -> Iterator[tuple[Any, Any]]:
    """Arguments that are the values of one option, as `--name=value` or after `--name`."""

    def by_option(words: list[Any]) -> dict[str, Any]:
        after = {str(option): word for option, word in pairwise(words)}
        return after | {str(word).partition("=")[0]: word for word in words if "=" in str(word)}

    was, now = by_option(old), by_option(new)
    return ((was[option], now[option]) for option in was.keys() & now.keys() if option[:1] == "-")


def _in_space(old: Spec, new: Spec, known: set[str]) -> Iterator[SpecError]:
    """Earlier trials' values are `known` for these names."""
    if one_shot_settings(new.search):
        cause = f"cannot change once the supernet is trained on it; {START_AFRESH}"
        yield SpecError("spec", f"the space {cause}")
    elif new.hardware and changes_model(old, new):
        cause = f"cannot change once spec.hardware has profiled its networks; {START_AFRESH}"
        yield SpecError("spec.model", cause)
    added = new.parameters.keys() - old.parameters.keys()
    for change in constant_changes(documents_of(old), documents_of(new)):
        field = f"spec.{change.path}"
        if change.keys[0] == "parameters" and change.old is UNSET:
            needed = [change.path.removeprefix("parameters.")]
        elif adds_decisions(change) and names_cited(change.new, new.parameters) <= added:
            needed = [
                backfill_key(d)
                for d in Space(new).declared
                if f"{d.field}.".startswith(f"{field}.")
            ]
        else:
            needed = []
            yield refusal(field, change.old, change.new)
        for path in (path for path in needed if path not in known):
            cure = f"give the value that earlier trials had, as search.backfill: {{{path}: VALUE}}"
            yield SpecError(field, f"is new in this run; {cure}")
