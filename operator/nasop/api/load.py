"""From a file to experiments. A file means here what it means to `kubectl apply`."""

import difflib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from nasop.api.base import GROUP, KIND
from nasop.api.documents import Warn, read_documents
from nasop.api.errors import SpecError, show, validate
from nasop.api.experiment import Draft, Experiment
from nasop.api.values import MAX_BYTES, normalise


def load_experiments(
    path: Path, *, runnable: bool = True, warn: Warn | None = None
) -> list[Experiment]:
    """At least one, in the file's order. Objects of other kinds are skipped.

    Unless `runnable`, they need not say what a trial runs. A SpecError does not name the file.
    `warn` is told of likely slips that only the file's text shows.
    """
    ours = read_manifests(path, warn)
    experiments = []
    for number, document in enumerate(ours, start=1):
        try:
            experiments.append(parse_experiment(document, runnable=runnable))
        except SpecError as error:
            where = f" (in experiment {number} of {len(ours)})" if len(ours) > 1 else ""
            raise SpecError(error.path, error.cause + where) from None
    return experiments


def read_manifests(path: Path, warn: Warn | None = None) -> list[dict[str, Any]]:
    """The file's experiments as they are written, unchecked."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise SpecError("", f"cannot read the file: {error.strerror}") from None
    objects = list(objects_in(read_documents(data, warn)))
    ours = [found for found in objects if _is_meant_for_us(found)]
    if not ours:
        kinds = ", ".join(sorted({show(found["kind"]) for found in objects}))
        raise SpecError("", f"the file holds no {KIND}" + (f", only {kinds}" if kinds else ""))
    return ours


def parse_experiment(document: Mapping[str, Any], *, runnable: bool = True) -> Experiment:
    """Takes an object from a file or from the API server alike."""
    return validate(Experiment if runnable else Draft, normalise(document))


def objects_in(documents: list[Any]) -> Iterator[dict[str, Any]]:
    for document in documents:
        items = document.get("items") if _kind(document).endswith("List") else None
        for found in items if isinstance(items, list) else [document]:
            _kind(found)
            yield found


def _kind(document: Any) -> str:
    if not isinstance(document, dict):
        raise SpecError("", "a document must be a map with apiVersion, kind, metadata and spec")
    if not isinstance(kind := document.get("kind"), str):
        raise SpecError("kind", f"is required, as in `kind: {KIND}`")
    return kind


def _is_meant_for_us(document: dict[str, Any]) -> bool:
    """A slip in either the group or the kind is reported, where skipping would hide it."""
    version = document.get("apiVersion")
    if isinstance(version, str) and version.partition("/")[0] == GROUP:
        return True
    return bool(difflib.get_close_matches(document["kind"].lower(), [KIND.lower()], cutoff=0.9))
