"""From what a Python caller gives to an experiment."""

import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from nasop.api.base import GROUP, KIND, VERSION
from nasop.api.errors import SpecError
from nasop.api.experiment import MAX_NAME, Experiment
from nasop.api.load import parse_experiment, read_manifests
from nasop.api.values import MAX_DEPTH
from nasop.engine.validation import check_spec

GivenSpec = str | Path | Mapping[str, Any]

DEFAULT_NAME = "search"


class Manifest:
    """A copy of a spec, a whole manifest or a file, to add to. All of it raises SpecError."""

    def __init__(self, given: GivenSpec, name: str | None) -> None:
        self._file = ""
        if isinstance(given, str | os.PathLike):
            self._file = os.fspath(given)
            self._document = _read(self._file)
        elif not isinstance(given, Mapping):
            raise SpecError("spec", f"must be a dict or a path, not {type(given).__name__}")
        elif given.keys() & {"apiVersion", "kind", "metadata", "spec"}:
            self._document = as_json(given)
        else:
            header = {"apiVersion": f"{GROUP}/{VERSION}", "kind": KIND}
            self._document = header | {"spec": as_json(given)}
        if name is not None:
            self._map("metadata")["name"] = name

    def set_function(self, function: str, called: str) -> None:
        """`called` is the name that the user knows it by."""
        spec, trial = self._map("spec"), self._map("spec", "trial")
        rivals = {"model": spec.get("model") is not None}
        rivals |= {f"trial.{field}": bool(trial.get(field)) for field in ("command", "args")}
        rivals["trial.function"] = trial.get("function") not in (None, called)
        for field in (field for field, is_given in rivals.items() if is_given):
            raise SpecError(
                f"spec.{field}", "cannot go with an objective, which is what trials run"
            )
        self._name_after(called)
        trial["function"] = function

    def set_code(self, digest: str) -> None:
        self._map("spec", "trial")["code"] = digest

    def add_requirements(self, requirements: list[str]) -> None:
        trial = self._map("spec", "trial")
        if requirements and isinstance(own := trial.get("requirements") or [], list):
            trial["requirements"] = own + [each for each in requirements if each not in own]

    @property
    def files(self) -> dict[str, str]:
        return self._map("spec", "trial", "files")

    def checked(self) -> Experiment:
        """As by `nasop validate`."""
        self._name_after(str(self._map("spec", "trial").get("function", "")))
        try:
            experiment = parse_experiment(self._document)
        except SpecError as error:
            raise (SpecError(self._file, str(error)) if self._file else error) from None
        check_spec(experiment.spec)
        return experiment

    def _name_after(self, function: str) -> None:
        """Unless it has a name."""
        words = re.findall("[a-z0-9]+", re.split("[:.]", function)[-1].lower())
        name = "-".join(words)[:MAX_NAME].rstrip("-")
        self._map("metadata").setdefault("name", name or DEFAULT_NAME)

    def _map(self, *path: str) -> dict[str, Any]:
        found = self._document
        for depth, key in enumerate(path, 1):
            if found.get(key) is None:
                found[key] = {}
            if not isinstance(found := found[key], dict):
                raise SpecError(".".join(path[:depth]), "must be a map")
        return found


def as_json(value: Any, depth: int = 0) -> Any:
    """A copy, with the tuples, ranges, paths and numpy values of Python callers made JSON."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if depth > MAX_DEPTH:  # which is refused later, with its path
        return value
    if isinstance(value, Mapping):
        return {key: as_json(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [as_json(item, depth + 1) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _read(file: str) -> dict[str, Any]:
    try:
        document, *others = read_manifests(
            Path(file), lambda text: print(f"Warning: {file}: {text}", file=sys.stderr)
        )
    except SpecError as error:
        raise SpecError(file, str(error)) from None
    if others:
        raise SpecError(file, f"holds {len(others) + 1} experiments, where one is needed")
    return document
