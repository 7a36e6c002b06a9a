"""A manifest for a Python script, which is read and never run."""

import re
import shlex
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from nasop.api.errors import SpecError
from nasop.client.init.given import Level, levels_of
from nasop.client.init.layout import comment, header, inline, objective
from nasop.client.init.options import Option, read_interface
from nasop.client.init.ranges import Decision, decision_for
from nasop.client.init.scores import Score, printed_scores
from nasop.client.init.source import UNKNOWN, Source

TRIALS = 20
_OUTPUT_FOLDER = re.compile(r"(?i)(out|output|save|log|work|results?)_?(dir|folder|directory)")
_NO_SCORE = (
    'prints no score that nasop recognises. Add a line such as print(f"val_loss={loss}"), '
    "or name what it prints with --minimize or --maximize"
)
_NO_PARAMETERS = """\
  # Nothing is searched yet. Name each value here, and pass it under trial.flags.
  # The script also finds all values as JSON in the variable NASOP_PARAMS.
  # parameters:
  #   lr: {logUniform: [0.0001, 0.1]}
"""


@dataclass
class _Plan:
    """Where each option goes in the manifest."""

    searched: dict[str, tuple[Option, Decision]] = field(default_factory=dict)  # by parameter
    args: list[Any] = field(default_factory=list)
    flags: dict[str, Any] = field(default_factory=dict)
    unused: list[Option] = field(default_factory=list)
    missing: list[Option] = field(default_factory=list)
    booleans: str | None = None  # trial.flagStyle's


def script_manifest(script: Path, given: list[str], goal: tuple[str, str] | None) -> str:
    """`given` are arguments for every trial, and `goal` a metric and its direction."""
    source, plan = Source(script), _Plan()
    levels = levels_of(read_interface(script, source), given)
    for level in levels:
        _place(level, plan, takes_flags=level is levels[-1])
    if plan.missing:
        raise SpecError("", _ask_for(script, plan.missing))
    score = _score(script, source, goal)
    why = f"Line {score.line} of the script prints it." if score.line else "The script prints it."
    return (
        header(script)
        + objective(score.metric, score.direction, why)
        + _parameters(plan)
        + _budget(plan)
        + _trial(script, plan, score, uses_sdk="nasop_sdk" in source.imports())
    )


def _score(script: Path, source: Source, goal: tuple[str, str] | None) -> Score:
    scores = printed_scores(source)
    if goal:
        same = next((each for each in scores if each.metric == goal[0]), None)
        return Score(*goal, same.line, pattern=same.pattern) if same else Score(*goal, 0)
    if not scores:
        raise SpecError("", f"{script} {_NO_SCORE}")
    return scores[0]


def _place(level: Level, plan: _Plan, *, takes_flags: bool) -> None:
    """`trial.flags` come last on the command line, so only the last parser can have them."""
    plan.args += level.words
    for option in level.open_options:
        is_flag = takes_flags and option.flag is not None
        decision = decision_for(option)
        if decision and option.is_switch:
            style = "negated" if option.action == "BooleanOptionalAction" else "bare"
            if is_flag and plan.booleans in (None, style):
                plan.booleans = style
            else:
                decision = None
        # A flag's own name, as `--no-bias` sets `bias` to false when it is given.
        name = option.title.lstrip("-").replace("-", "_")
        if decision and name not in plan.searched:
            plan.searched[name] = option, decision
            value: str | None = f"${{params.{name}}}"
        elif not option.is_required or option.is_conditional:
            plan.unused += [option] * is_flag
            continue
        elif (value := _required_value(option)) is None:
            plan.missing.append(option)
            continue
        if is_flag:
            plan.flags[str(option.flag)] = value
        else:
            plan.args += [value] if option.is_positional else [option.title, value]


def _required_value(option: Option) -> str | None:
    """One that cannot be wrong, if there is one."""
    if option.group or not option.takes_value:
        return None
    if option.dest.lower().endswith("seed"):
        return "${trial.seed}"
    if _OUTPUT_FOLDER.fullmatch(option.dest):
        return "${trial.outputDir}"
    if isinstance(option.choices, list) and option.choices:
        return str(next((each for each in ("train", "cpu") if each in option.choices), "")) or None
    return None


def _ask_for(script: Path, missing: list[Option]) -> str:
    groups: dict[object, list[Option]] = {}
    for option in missing:
        groups.setdefault(option.group or option.title, []).append(option)
    names = ", ".join(" or ".join(each.title for each in group) for group in groups.values())
    words = []
    for first, *_ in groups.values():
        words += [first.title] * (not first.is_positional) + [
            first.dest.upper()
        ] * first.takes_value
    example = shlex.join(["nasop", "init", str(script), "--", *words])
    return f"{script} requires {names}. Give what each trial should get after --, as in: {example}"


def _parameters(plan: _Plan) -> str:
    if not plan.searched:
        return _NO_PARAMETERS
    lines = [
        "  # The values to search. Each range is a guess from the option's name and default.",
        "  parameters:",
    ]
    for name, (option, decision) in plan.searched.items():
        note = f"the default is {option.default}" if _has_default(option) else ""
        lines.append(f"    {inline(name)}: {inline(decision)}{comment(note)}")
    return "\n".join(lines) + "\n"


def _budget(plan: _Plan) -> str:
    return f"""\
  budget:
    trials: {TRIALS if plan.searched else 1}
    parallel: 1  # raise it if trials do not write to the same files
  # If the script prints its score after each epoch, this ends weak trials early.
  # scheduler: {{algorithm: asha}}
"""


def _trial(script: Path, plan: _Plan, score: Score, *, uses_sdk: bool) -> str:
    python = "python" if shutil.which("python") else "python3"
    lines = [
        "  trial:",
        "    # On a cluster, name an image that holds the script and its packages.",
        "    # image: registry.example.com/train:1",
        f"    command: {inline([python, script.as_posix()])}",
    ]
    lines += ["    sdk: true"] * uses_sdk
    lines += [f"    args: {inline(plan.args)}"] * bool(plan.args)
    if plan.flags or plan.unused:
        lines += [
            "    # Each flag is passed as --name=value.",
            f"    {'# ' * (not plan.flags)}flags:",
        ]
    lines += [f"      {inline(flag)}: {inline(value)}" for flag, value in plan.flags.items()]
    lines += ["      # These keep the script's defaults:"] * bool(plan.unused)
    lines += [
        f"      # {inline(each.flag)}:{_example(each)}{comment(each.help)}" for each in plan.unused
    ]
    if plan.booleans:
        how = "--name or nothing" if plan.booleans == "bare" else "--name or --no-name"
        lines.append(f"    flagStyle: {{booleans: {plan.booleans}}}  # a switch is {how}")
    if score.pattern:
        lines += [
            "    metrics:",
            "      # Reads the score from the script's output. A line with name=value needs none.",
            f"      patterns: {inline([score.pattern])}",
        ]
    return "\n".join(lines) + "\n"


def _has_default(option: Option) -> bool:
    return option.default is not UNKNOWN and isinstance(option.default, str | int | float)


def _example(option: Option) -> str:
    if not option.takes_value:
        return " true"
    return f" {inline(option.default)}" if _has_default(option) else ""
