"""Warnings about values that the results show, and that a program would not get."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from nasop.api.errors import child_path, show
from nasop.api.trial import FlagStyle, TrialSpec
from nasop.engine.runtime.arguments import as_text
from nasop.engine.runtime.command import OPTION, TRIAL_FIELDS, kept_arguments, read_flags
from nasop.engine.runtime.references import (
    REFERENCE,
    InactiveError,
    Values,
    is_active,
    resolve,
    strings,
)
from nasop.space import Space
from nasop.space.values import canonical

_NAMED = re.compile(r"-[-A-Za-z]|[+~]*[\w./@-]+=")  # an argument that needs no position


def example_values(trial: TrialSpec, space: Space) -> list[Values]:
    """Between them they show each option of each choice. None if nothing is cited."""
    if not _references([trial.command, trial.args, read_flags(trial), trial.env]):
        return []
    own = dict.fromkeys(TRIAL_FIELDS, "0")
    return [{"params": each.parameters, "trial": own} for each in space.examples()]


def omitted_flags(trial: TrialSpec, examples: list[Values]) -> Iterator[str]:
    """A style that is spelt out says that the parser's default is the right one."""
    style = trial.flag_style or FlagStyle()
    for name, flag in read_flags(trial).items() if style.syntax != "hydra" else ():
        seen = {canonical(value) for value in _active(flag, examples)}
        if len(seen) < 2 and all(is_active(flag, values) for values in examples):
            continue  # a constant
        field = child_path("spec.trial.flags", name)
        if "false" in seen and style.booleans is None:
            yield (
                f"{field} is left out when it is false, so the program uses its own default, which "
                f"may be true. Set trial.flagStyle.booleans to negated (--no-{name}), to value "
                f"(--{name}=false), or to bare if leaving it out means false."
            )
        if "null" in seen and style.nulls is None:
            yield (
                f"{field} is left out when it is null, so the program uses its own default. Set "
                f"trial.flagStyle.nulls to value (--{name}=null), or to omit if that default is "
                "what null means."
            )


def broken_arguments(trial: TrialSpec, examples: list[Values]) -> Iterator[str]:
    """Where leaving out an inactive argument changes what those around it mean."""
    texts = [*trial.command, *trial.args]
    warned: set[int] = set()
    for values in examples:
        kept = kept_arguments(texts, values)
        for index in sorted(set(range(len(texts))) - set(kept) - warned):
            if is_active(texts[index], values):
                continue  # an option that went with its value
            forms = [as_text(value) for value in _active(texts[index], examples)]
            after = next((as_text(resolve(texts[i], values)) for i in kept if i > index), "--end")
            is_last, option = _NAMED.match(after), texts[index - 1] if index - 1 in kept else ""
            if OPTION.fullmatch(option) and is_last and not all(map(OPTION.match, forms)):
                effect = f"{option} is left without a value"
            elif not is_last and not all(map(_NAMED.match, forms)):
                effect = "the next argument takes its place"
            else:
                continue
            warned.add(index)
            yield (
                f"{_field(trial, index)}, {show(texts[index])}, is left out when its value is "
                f"inactive, and then {effect}. Write option and value as one argument, as in "
                "--name=${params.NAME}, or use trial.flags."
            )


def lost_values(trial: TrialSpec, examples: list[Values]) -> Iterator[str]:
    """Where an inactive value takes an active one with it, which is cited nowhere else."""
    texts = [*trial.command, *trial.args]
    parts: dict[str, Any] = {_field(trial, index): text for index, text in enumerate(texts)}
    parts |= {child_path("spec.trial.flags", k): flag for k, flag in read_flags(trial).items()}
    parts |= {f"spec.trial.env[{index}]": entry for index, entry in enumerate(trial.env)}
    cited = {field: _references(part) for field, part in parts.items()}
    shared = [field for field, references in cited.items() if len(references) > 1]
    for values in examples:
        for field in [field for field in shared if not is_active(parts[field], values)]:
            given = {r for f, part in parts.items() if is_active(part, values) for r in cited[f]}
            active = [reference for reference in cited[field] if is_active(reference, values)]
            if lost := [reference for reference in active if reference not in given]:
                shared.remove(field)
                inactive = next(r for r in cited[field] if r not in active)
                yield (
                    f"{field} is left out whole when {inactive} is inactive, and {lost[0]} with "
                    "it. Give each an argument of its own, or give every branch a value."
                )


def _active(value: Any, examples: list[Values]) -> Iterator[Any]:
    for values in examples:
        with suppress(InactiveError):
            yield resolve(value, values)


def _references(value: Any) -> list[str]:
    found = (match for _, text in strings(value, "") for match in REFERENCE.finditer(text))
    return list(dict.fromkeys(match[0] for match in found if match[1] == "params"))


def _field(trial: TrialSpec, index: int) -> str:
    if index < len(trial.command):
        return f"spec.trial.command[{index}]"
    return f"spec.trial.args[{index - len(trial.command)}]"
