"""A population as a folder: `template.yaml`, and a record `<index>.yaml` for each model."""

import itertools
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from nasop.api.base import GROUP, KIND, VERSION
from nasop.api.errors import SpecError
from nasop.api.experiment import Experiment
from nasop.api.load import parse_experiment
from nasop.client.architectures import cell_space, decisions_of
from nasop.client.yaml_files import read_yaml, to_yaml
from nasop.engine.state import TrialState
from nasop.engine.validation import SEARCH, check_spec
from nasop.network.genotypes import genotypes_in, notation
from nasop.results import StoredRun
from nasop.space import Space
from nasop.space.decision import for_manifest
from nasop.space.values import as_number
from nasop.store import FolderStore
from nasop.store.files import explained

TEMPLATE = "template.yaml"
BACKUPS = "overwrite_backup"
_CHECKPOINT = re.compile(r"(?:.*/)?([^/]+/[^/]+/trials/\d+/checkpoints/[-\d]+)/?")


def export(run: StoredRun, folder: Path) -> int:
    """How many records are new or changed. Raises StoreError."""
    head = {"apiVersion": f"{GROUP}/{VERSION}", "kind": KIND, "metadata": {"name": run.name}}
    spec = {k: v for k, v in run.state.manifest.to_json().items() if k not in ("storage", "stop")}
    target = FolderStore(folder)
    _write(target, TEMPLATE, head | {"spec": spec})
    trials = run.state.trials_in(SEARCH)
    return sum(_write(target, f"{trial.number}.yaml", _record(run, trial)) for trial in trials)


def seed(folders: Sequence[Path], name: str | None, warn: Callable[[str], None]) -> Experiment:
    """The first template's search, which starts with all the records. Raises SpecError."""
    files = _record_files(folders)
    template = next(
        (f / TEMPLATE for f in folders if (f / TEMPLATE).exists()), folders[0] / TEMPLATE
    )
    try:
        original = parse_experiment(read_yaml(template))
        space = check_spec(original.spec)
    except SpecError as error:
        raise (
            error if error.path == str(template) else SpecError(str(template), str(error))
        ) from None
    spec, metric = original.spec.to_json(), original.spec.objectives[0].metric
    members, unfinished = spec["search"]["members"], []
    for file in files:
        if (record := _read_record(file, space)) is None:
            warn(f"{file} is left out, as an edit has left it outside the space.")
        elif not record.get("finished", True):
            unfinished.append(record["decisions"])
        elif as_number(record["perfs"].get(metric)) is None:
            warn(f'{file} is left out, as its perfs have no "{metric}".')
        else:
            path = str(record.get("checkpoint_path", ""))
            if not (checkpoint := _CHECKPOINT.fullmatch(path)) and path:
                warn(
                    f"{file}: its checkpoint is not in a store of nasop's, so no child inherits it."
                )
            metrics = {
                k: v for k, v in record["perfs"].items() if k in original.spec.steering_metrics
            }
            member = {"decisions": record["decisions"], "metrics": metrics}
            members.append(member | ({"checkpoint": checkpoint[1]} if checkpoint else {}))
    spec["search"]["initial"] = unfinished
    metadata = {"name": name or f"{original.metadata.name[:56]}-seeded"}
    return parse_experiment(original.to_json() | {"metadata": metadata, "spec": spec})


def _record(run: StoredRun, trial: TrialState) -> dict[str, Any]:
    cells = [notation(*found) for found in genotypes_in(trial.config.get("model"))]
    return {
        "genotypes": cells[0] if len(cells) == 1 else None,
        "parents": trial.parents,
        "finished": trial.outcome is not None,
        "confidence": 1 if trial.outcome == "Succeeded" else 0,
        "perfs": {} if trial.outcome == "Failed" else trial.metrics,
        "checkpoint_path": trial.checkpoint and f"{run.store.url}/{trial.checkpoint}",
        "decisions": for_manifest(trial.current_decisions),
        "config": trial.config,
    } | ({"outside_space": True} if trial.is_outside else {})


def _write(folder: FolderStore, name: str, value: Any) -> bool:
    """Whether the file has changed. What it held before gets the next free number as a backup."""
    old, new = folder.get(name), to_yaml(value).encode()
    if old == new:
        return False
    for number in itertools.count(1):
        if old is None or folder.create(f"{BACKUPS}/{name}.{number}", old):
            break
    folder.put(name, new)
    return True


def _record_files(folders: Sequence[Path]) -> list[Path]:
    """By index, which is their age."""
    files: dict[int, Path] = {}
    for folder in folders:
        with explained("read", folder):
            found = [file for file in folder.iterdir() if re.fullmatch(r"[0-9]+\.ya?ml", file.name)]
        if not found:
            raise SpecError(str(folder), "holds no records, which are named like 0.yaml")
        for file in sorted(found):
            if (index := int(file.stem)) in files:
                raise SpecError(str(file), f"has the same index as {files[index]}")
            files[index] = file
    return [files[index] for index in sorted(files)]


def _read_record(file: Path, space: Space) -> dict[str, Any] | None:
    """With `decisions` and `perfs`. A genotype will do for the first."""
    record = read_yaml(file)
    if not (isinstance(record, dict) and record.keys() & {"decisions", "genotypes"}):
        raise SpecError(str(file), "expected a map with `decisions` or `genotypes`")
    for key, kind in ("decisions", dict), ("perfs", dict), ("finished", bool):
        if not isinstance(record.get(key, kind()), kind):
            raise SpecError(
                f"{file}: {key}", f"expected {'a map' if kind is dict else 'true or false'}"
            )
    decisions = record.get("decisions", {})
    if "genotypes" in record and (space.cells or not decisions):
        cells = cell_space(space, "the template")
        named = decisions_of(cells, record["genotypes"], f"{file}: genotypes")
        decisions = decisions | named
    try:
        decisions = space.replay(decisions).decisions
    except SpecError as error:
        if record.get("outside_space"):
            return None
        raise SpecError(str(file), str(error)) from None
    return {"perfs": {}} | record | {"decisions": for_manifest(decisions)}
