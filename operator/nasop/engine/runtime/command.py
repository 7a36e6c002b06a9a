"""The command line and environment of a user's program, for one trial."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from nasop.api.errors import SpecError, child_path, did_you_mean
from nasop.api.trial import TrialSpec
from nasop.api.values import without_points
from nasop.engine.runtime.backend import Launch
from nasop.protocol import FILES_VARIABLE
from nasop.space import Space
from nasop.space.syntax import DECISIONS, show_name, sole_key
from nasop.space.values import Path, entries_on

PARAMS_VARIABLE = "NASOP_PARAMS"
OUTPUT_DIR, FILES_DIR = "output", "files"  # below a worker's own folder
TRIAL_FIELDS = ("number", "seed", "tag", "checkpointDir", "outputDir", "filesDir")
MAX_TAG = 120

_REFERENCE = re.compile(r"\$\{(params|trial)\.([^{}]*+)\}")
_INDEX = re.compile(r"\[([0-9]+)\]")


def build_launch(
    trial: TrialSpec,
    *,
    parameters: Mapping[str, Any],
    number: int,
    seed: int,
    tag: str,
    checkpoint_dir: str,
    worker_dir: str = "",
) -> Launch:
    """Makes the substitutions in one pass, leaving out whatever cites an inactive value."""
    folders = str(checkpoint_dir), f"{worker_dir}/{OUTPUT_DIR}", f"{worker_dir}/{FILES_DIR}"
    own = dict(zip(TRIAL_FIELDS, (number, seed, tag, *folders), strict=True))
    values = {"params": dict(parameters), "trial": own}
    ours = {FILES_VARIABLE: own["filesDir"]} if trial.files else {}
    if trial.sdk:
        identity = {"number": number, "seed": seed, "tag": tag}
        ours |= {"NASOP_CHECKPOINT_DIR": own["checkpointDir"], "NASOP_TRIAL": _text(identity)}
    return Launch(
        command=_arguments(trial.command, values),
        args=_arguments(trial.args, values) + _flags(_read_flags(trial), values),
        env=[*({"name": k, "value": v} for k, v in ours.items()), *_environment(trial.env, values)],
        metrics_path=next(iter(_arguments([*filter(None, [trial.metrics.path])], values)), None),
        files=trial.files,
    )


def check_references(trial: TrialSpec, space: Space) -> None:
    """Raises SpecError for a flag or a reference that no trial could be given."""
    fields = {"command": trial.command, "args": trial.args, "flags": _read_flags(trial)}
    sources = {
        "metrics.file": trial.metrics.file,
        "metrics.tensorBoard": trial.metrics.tensor_board,
    }
    for field, value in (fields | sources | {"env": trial.env}).items():
        for path, text in _strings(value, f"spec.trial.{field}"):
            if "\0" in text:
                raise SpecError(
                    path.replace("\0", "\\0"), "holds a NUL character, which no program can take"
                )
            for match in _REFERENCE.finditer(text):
                if match[1] == "trial" and match[2] not in TRIAL_FIELDS:
                    hint = did_you_mean(match[2], TRIAL_FIELDS)
                    raise SpecError(path, f"{match[0]} is not known{hint}")
                if match[1] == "params" and not space.may_have(cited := _segments(match[2])):
                    hint = did_you_mean(".".join(cited), space.parameter_paths())[:300]
                    raise SpecError(path, f"{match[0]} names nothing in spec.parameters{hint}")
    for name in trial.flags:
        if not name or name.startswith("-"):
            cause = 'a flag needs a name without dashes before it: "lr" becomes --lr'
            raise SpecError(child_path("spec.trial.flags", name), cause)


def cites_trial(trial: TrialSpec) -> bool:
    """Whether its environment differs from trial to trial."""
    return any(_REFERENCE.search(text) for _, text in _strings(trial.env, ""))


def cites_checkpoint_dir(trial: TrialSpec) -> bool:
    texts = _strings([trial.command, trial.args, trial.flags, trial.env], "")
    return any("${trial.checkpointDir}" in text for _, text in texts)


def trial_tag(number: int, decisions: Mapping[str, Any]) -> str:
    """A readable name such as `7_lr=0.0010,units=256`, safe as a file name."""
    tag, separator = str(number), "_"
    for path, value in sorted(decisions.items()):
        keys = [key for key in _segments(path) if not key.isdigit()] or [path]
        shown = f"{value:.4f}" if isinstance(value, float) else _safe(_text(value))
        longer = f"{tag}{separator}{_safe(keys[-1])[:32]}={shown[:32]}"
        if len(longer) > MAX_TAG:  # whole pairs only: a cut number would mislead
            break
        tag, separator = longer, ","
    return tag


class _InactiveError(Exception):
    """The cited value is in a branch that this trial did not take."""


def _arguments(texts: list[str], values: dict[str, Any]) -> list[str]:
    arguments = []
    for text in texts:
        with suppress(_InactiveError):
            arguments.append(_text(_resolve(text, values)))
    return arguments


def _read_flags(trial: TrialSpec) -> dict[str, Any]:
    return {name: _cite(value, f"spec.trial.flags.{name}") for name, value in trial.flags.items()}


def _cite(value: Any, field: str) -> Any:
    """`value` with each `{param: a}` as `${params.a}`. Raises SpecError for other decisions."""
    if isinstance(value, list):
        return [_cite(item, f"{field}[{index}]") for index, item in enumerate(value)]
    if not isinstance(value, dict):
        return value
    if (keyword := sole_key(value)) not in DECISIONS:
        return {key: _cite(item, f"{field}.{key}") for key, item in value.items()}
    if keyword != "param":
        cure = "name it under spec.parameters, and cite it here as {param: NAME}"
        raise SpecError(field, f"a flag cannot hold {{{keyword}: ...}}; {cure}")
    name = value[keyword]
    if not isinstance(name, str) or not _REFERENCE.fullmatch(reference := f"${{params.{name}}}"):
        raise SpecError(f"{field}.param", f"expected a parameter's name, not {show_name(name)}")
    return reference


def _flags(flags: dict[str, Any], values: dict[str, Any]) -> list[str]:
    arguments = []
    for name in sorted(flags):
        with suppress(_InactiveError):
            value = _resolve(flags[name], values)
            if value is True:
                arguments.append(f"--{name}")
            elif value is not False and value is not None:
                arguments.append(f"--{name}={_text(value)}")
    return arguments


def _environment(entries: list[dict[str, Any]], values: dict[str, Any]) -> list[dict[str, Any]]:
    env = []
    for entry in entries:
        if entry.get("name") == PARAMS_VARIABLE:
            continue
        with suppress(_InactiveError):
            value = {"value": _text(_resolve(entry["value"], values))} if "value" in entry else {}
            env.append(entry | value)
    return [*env, {"name": PARAMS_VARIABLE, "value": _text(values["params"])}]


def _resolve(value: Any, values: dict[str, Any]) -> Any:
    """`value` with its references replaced. A text that is one reference takes on its type."""
    if isinstance(value, list):
        return [_resolve(item, values) for item in value]
    if isinstance(value, dict):
        return {key: _resolve(item, values) for key, item in value.items()}
    if not isinstance(value, str):
        return value
    if whole := _REFERENCE.fullmatch(value):
        return _look_up(whole, values)
    return _REFERENCE.sub(lambda match: _text(_look_up(match, values)), value)


def _look_up(reference: re.Match[str], values: dict[str, Any]) -> Any:
    for value in _values_at(_segments(reference[2]), values[reference[1]]):
        return value
    raise _InactiveError


def _values_at(path: Path, value: Any) -> Iterator[Any]:
    if not path:
        yield value
    elif isinstance(value, list):
        yield from _values_at(path, {str(index): item for index, item in enumerate(value)})
    elif isinstance(value, dict):
        for item, rest in entries_on(path, value):
            yield from _values_at(rest, item)


def _segments(path: str) -> tuple[str, ...]:
    """`a[0].b` and `a.0.b` both give ("a", "0", "b")."""
    return tuple(_INDEX.sub(r".\1", path).split("."))


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(without_points(value), sort_keys=True, separators=(",", ":"))


def _safe(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "_", text)


def _strings(value: Any, path: str) -> Iterator[tuple[str, str]]:
    """Every text within `value`, keys included, with its field's path."""
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _strings(item, f"{path}[{index}]")
    elif isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}", str(key)
            yield from _strings(item, f"{path}.{key}")
