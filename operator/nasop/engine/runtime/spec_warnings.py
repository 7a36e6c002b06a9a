"""The warnings that follow from a spec's values alone."""

import weakref
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice, zip_longest

from nasop.api.errors import SpecError, child_path
from nasop.api.spec import Spec
from nasop.engine.runtime import omissions
from nasop.engine.util import printable
from nasop.space import Space
from nasop.space.misreadings import boolean_keys, foreign_ranges

MAX_OF_A_KIND = 50

# A status is built on every pass. By identity, as a spec is frozen but cannot be hashed.
_known: dict[int, list[str]] = {}


def spec_warnings(spec: Spec) -> list[str]:
    """The first of each kind come first, as a status has room for only a few."""
    if id(spec) not in _known:
        kinds = [islice(kind, MAX_OF_A_KIND) for kind in _by_kind(spec)]
        _known[id(spec)] = [printable(text) for row in zip_longest(*kinds) for text in row if text]
        weakref.finalize(spec, _known.pop, id(spec), None)
    return list(_known[id(spec)])


def _by_kind(spec: Spec) -> list[Iterator[str]]:
    trial = spec.trial
    documents = spec.model_dump(include={"parameters", "model", "training"})
    maps = {f"spec.{name}": document or {} for name, document in documents.items()}
    maps["spec.trial.flags"] = trial.flags
    kinds: list[Iterator[str]] = [
        chain.from_iterable(
            foreign_ranges(value, child_path(field, name))
            for field, entries in maps.items()
            for name, value in entries.items()
        ),
        chain.from_iterable(boolean_keys(entries, field) for field, entries in maps.items()),
    ]
    with suppress(SpecError):  # a stored spec may fail today's checks, and is still shown
        examples = omissions.example_values(trial, Space(spec))
        kinds += [
            omissions.omitted_flags(trial, examples),
            omissions.broken_arguments(trial, examples),
            omissions.lost_values(trial, examples),
        ]
    return kinds
