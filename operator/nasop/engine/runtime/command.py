"""The command line and environment of a user's program, for one trial."""

import re
from collections.abc import Mapping
from contextlib import suppress
from itertools import zip_longest
from typing import Any

from nasop.api.errors import SpecError, child_path, did_you_mean
from nasop.api.trial import FlagStyle, TrialSpec
from nasop.api.values import without_points
from nasop.engine.runtime.arguments import as_text, flag_arguments
from nasop.engine.runtime.backend import Launch
from nasop.engine.runtime.references import (
    REFERENCE,
    InactiveError,
    Values,
    is_active,
    resolve,
    segments,
    strings,
)
from nasop.protocol import FILES_VARIABLE
from nasop.space import Space
from nasop.space.syntax import DECISIONS, show_name, sole_key

PARAMS_VARIABLE = "NASOP_PARAMS"
_IDENTITY_VARIABLE, _CHECKPOINT_VARIABLE = "NASOP_TRIAL", "NASOP_CHECKPOINT_DIR"  # for the SDK
OUTPUT_DIR, FILES_DIR = "output", "files"  # below a worker's own folder
TRIAL_FIELDS = ("number", "seed", "tag", "checkpointDir", "outputDir", "filesDir")

OPTION = re.compile(r"--?[A-Za-z][\w.-]*")


def build_launch(
    trial: TrialSpec,
    *,
    parameters: Mapping[str, Any],
    number: int,
    seed: int,
    tag: str,
    checkpoint_dir: str,
    worker_dir: str = "",
    output_dir: str = "",
) -> Launch:
    """Makes the substitutions in one pass, leaving out whatever cites an inactive value."""
    output_dir = output_dir or f"{worker_dir}/{OUTPUT_DIR}"
    folders = str(checkpoint_dir), output_dir, f"{worker_dir}/{FILES_DIR}"
    own = dict(zip(TRIAL_FIELDS, (number, seed, tag, *folders), strict=True))
    values = {"params": dict(parameters), "trial": own}
    ours = {FILES_VARIABLE: own["filesDir"]} if trial.files or trial.function else {}
    if trial.uses_sdk:
        identity = {"number": number, "seed": seed, "tag": tag}
        ours |= {_CHECKPOINT_VARIABLE: own["checkpointDir"], _IDENTITY_VARIABLE: as_text(identity)}
    texts, style = [*trial.command, *trial.args], trial.flag_style or FlagStyle()
    command: list[str] = []
    args: list[str] = []
    for index in kept_arguments(texts, values):
        (command if index < len(trial.command) else args).extend(
            _arguments(texts[index], values, style)
        )
    path = trial.metrics.path
    return Launch(
        command=command,
        args=args + _flags(read_flags(trial), values, style),
        env=[*({"name": k, "value": v} for k, v in ours.items()), *_environment(trial.env, values)],
        metrics_path=as_text(resolve(path, values)) if path and is_active(path, values) else None,
        files=trial.files,
    )


def check_references(trial: TrialSpec, space: Space) -> None:
    """Raises SpecError for a flag or a reference that no trial could be given."""
    fields = {"command": trial.command, "args": trial.args, "flags": read_flags(trial)}
    sources = {
        "metrics.file": trial.metrics.file,
        "metrics.tensorBoard": trial.metrics.tensor_board,
    }
    others = {"env": trial.env, "resources": trial.resources.cited}
    for field, value in (fields | sources | others).items():
        for path, text in strings(value, f"spec.trial.{field}"):
            if "\0" in text:
                raise SpecError(
                    path.replace("\0", "\\0"), "holds a NUL character, which no program can take"
                )
            for match in REFERENCE.finditer(text):
                if match[1] == "trial" and match[2] not in TRIAL_FIELDS:
                    hint = did_you_mean(match[2], TRIAL_FIELDS)
                    raise SpecError(path, f"{match[0]} is not known{hint}")
                if match[1] == "params" and not space.may_have(cited := segments(match[2])):
                    hint = did_you_mean(".".join(cited), space.parameter_paths())[:300]
                    raise SpecError(path, f"{match[0]} names nothing in spec.parameters{hint}")
    for name in trial.flags:
        if not name or name.startswith("-"):
            cause = 'a flag needs a name without dashes before it: "lr" becomes --lr'
            raise SpecError(child_path("spec.trial.flags", name), cause)


def cites_trial(trial: TrialSpec) -> bool:
    """Whether its environment differs from trial to trial."""
    return any(REFERENCE.search(text) for _, text in strings(trial.env, ""))


def trial_variables(trial: TrialSpec) -> set[str]:
    """The names of those that differ from trial to trial."""
    cited = (v["name"] for v in trial.env if REFERENCE.search(v.get("value", "")))
    return {PARAMS_VARIABLE, _IDENTITY_VARIABLE, _CHECKPOINT_VARIABLE, *cited}


def cites_checkpoint_dir(trial: TrialSpec) -> bool:
    texts = strings([trial.command, trial.args, trial.flags, trial.env], "")
    return any("${trial.checkpointDir}" in text for _, text in texts)


def kept_arguments(texts: list[str], values: Values) -> list[int]:
    """The indexes of all but those that cite an inactive value, and the options that name them."""
    kept = [index for index, text in enumerate(texts) if is_active(text, values)]
    dropped = set(range(len(texts))) - set(kept)

    def is_orphan(index: int, following: int | None) -> bool:
        if index + 1 not in dropped or not _names(texts[index], texts[index + 1]):
            return False
        return following is None or bool(OPTION.match(texts[following]))  # else it has a value yet

    return [index for index, after in zip_longest(kept, kept[1:]) if not is_orphan(index, after)]


def _names(option: str, text: str) -> bool:
    """As `--momentum` does `${params.sgd.momentum}`. Any other option may be a switch."""
    if not (OPTION.fullmatch(option) and (reference := REFERENCE.fullmatch(text))):
        return False
    keys = [key for key in segments(reference[2]) if not key.isdigit()]
    names = [option, *("".join(keys[start:]) for start in range(len(keys)))]
    wanted, *known = (re.sub(r"[-_.]", "", name).lower() for name in names)
    return wanted in known


def _arguments(text: str, values: Values, style: FlagStyle) -> list[str]:
    value = resolve(text, values)
    items = value if isinstance(value, list) and style.lists == "separate" else [value]
    return [as_text(item) for item in items]


def read_flags(trial: TrialSpec) -> dict[str, Any]:
    flags = without_points(trial.flags)  # as on a cluster
    return {name: _cite(value, f"spec.trial.flags.{name}") for name, value in flags.items()}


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
    if not isinstance(name, str) or not REFERENCE.fullmatch(reference := f"${{params.{name}}}"):
        raise SpecError(f"{field}.param", f"expected a parameter's name, not {show_name(name)}")
    return reference


def _flags(flags: dict[str, Any], values: Values, style: FlagStyle) -> list[str]:
    arguments = []
    for name in sorted(flags):
        with suppress(InactiveError):
            arguments += flag_arguments(name, resolve(flags[name], values), style)
    return arguments


def _environment(entries: list[dict[str, Any]], values: Values) -> list[dict[str, Any]]:
    env = []
    for entry in entries:
        if entry.get("name") == PARAMS_VARIABLE:
            continue
        with suppress(InactiveError):
            value = {"value": as_text(resolve(entry["value"], values))} if "value" in entry else {}
            env.append(entry | value)
    return [*env, {"name": PARAMS_VARIABLE, "value": as_text(values["params"])}]
