"""What `nasop try` prints. It is plain text, whatever a program or a manifest holds."""

import os
import shlex
from typing import Any

import typer

from nasop.api.spec import Spec
from nasop.api.units import counted
from nasop.client.display.formatting import as_text, network, pairs, summarize_configs
from nasop.client.tracing import Command
from nasop.client.tryout import Outcome
from nasop.engine.runtime import runtime_of
from nasop.engine.state import TrialState
from nasop.protocol import Update
from nasop.records import Row

LINE_WIDTH = 48  # to which a line is padded, so that what was read forms a column
MAX_STEPS, MAX_FILES = 40, 40
_VERDICTS = {True: "It went on", False: "It began again", None: "Cannot tell whether it went on"}


class Transcript:
    def __init__(self, spec: Spec) -> None:
        self._spec = spec

    def started(self, command: Command) -> None:
        _print_command(self._spec, command)

    def printed(self, line: bytes) -> None:
        _say(f"  | {_text(line)}")

    def read(self, line: bytes, update: Update | None, names: list[str]) -> None:
        if update is None:
            reading = f"{', '.join(names)}, for the next step" if names else ""
        elif update.amends:
            reading = f"added to the last step: {pairs(update.metrics)}"
        else:
            step = "step" if update.step is None else f"step {update.step}"
            histograms = [f"{name}=(histogram)" for name in update.histograms]
            reading = " ".join([f"{step}: {pairs(update.metrics)}", *histograms])
        mark = "file" if self._spec.trial.metrics.path else " "
        shown = f"{mark} | {_text(line)}"
        _say(f"{shown:<{LINE_WIDTH}}  => {reading}" if reading else shown)

    def stopped(self, step: int) -> None:
        _say("")
        _say(f"Stopped after step {step}. Starting it again with only what the store has.")

    def finish(self, outcome: Outcome) -> None:
        _say("")
        if trial := outcome.trial:
            _say(f"Config: {pairs(trial.decisions, 17) or 'no decisions'}")
            if layers := network(trial.config):
                _say(f"Network: {layers}")
            _print_steps(outcome.steps)
            _print_score(self._spec, trial)
            _print_files(trial, outcome.files)
        for warning in outcome.warnings:
            _say_lines(f"Warning: {warning}")
        if resumption := outcome.resumption:
            _say(f"{_VERDICTS[resumption.went_on]}: {resumption.why}")
        if trial and trial.outcome:
            cause = f" ({trial.cause})" if trial.cause else ""
            _say_lines(f"{trial.outcome}{cause}{': ' if trial.message else '.'}{trial.message}")
        if outcome.interrupted:
            _say("Interrupted.")
        elif not (trial and trial.outcome) or (outcome.has_failed and not trial.cause):
            status = outcome.status
            _say_lines(f"{status.phase} ({status.reason}): {status.message}")


def print_commands(spec: Spec, drawn: list[tuple[dict[str, Any], Command]]) -> None:
    summaries = summarize_configs([config for config, _ in drawn])
    for number, (summary, (_, command)) in enumerate(zip(summaries, drawn, strict=True)):
        _say(f"Trial {number}: {summary}")
        if not spec.model:
            _print_command(spec, command)
    if spec.model:
        _say("The built-in trainer is handed its config, and takes no arguments.")
    for warning in runtime_of(spec).warnings():
        _say_lines(f"Warning: {warning}")


def quoted(word: str) -> str:
    """As a shell reads it back. `$'…'` spells out what a terminal must not be sent."""
    if word.isprintable():
        return shlex.quote(word)
    names = {"\n": "\\n", "\t": "\\t", "\\": "\\\\", "'": "\\'"}

    def spelt(c: str) -> str:
        return c if c.isprintable() else "".join(f"\\x{byte:02x}" for byte in os.fsencode(c))

    return f"$'{''.join(names.get(c) or spelt(c) for c in word)}'"


def _print_command(spec: Spec, command: Command) -> None:
    for name, value in command.env.items():
        _say(f"  with {name}={quoted(value)}")
    if spec.trial.function:
        _say(f"Calls {spec.trial.function}")
    else:
        _say(f"$ {' '.join(map(quoted, command.words))}")


def _print_steps(steps: list[Row]) -> None:
    _say(f"{counted(len(steps), 'step')}{':' if steps else '.'}")
    lines, half = [f"{row.step:>6}  {pairs(row.metrics)}" for row in steps], MAX_STEPS // 2
    if len(lines) > MAX_STEPS:
        lines[half:-half] = [f"     …  {len(lines) - MAX_STEPS} more"]
    for line in lines:
        _say(line)


def _print_score(spec: Spec, trial: TrialState) -> None:
    if trial.scored:
        scores = pairs({o.metric: trial.metrics.get(o.metric) for o in spec.objectives})
        _say(f"Score: {scores}, from step {trial.scored.number} (use: {spec.objectives[0].use})")
    else:
        _say("Score: none")


def _print_files(trial: TrialState, files: dict[str, str]) -> None:
    if not files:
        _say("Saved: nothing")
        return
    which = (
        "the scored step's checkpoint"
        if trial.checkpoint
        else "its newest checkpoint, which may not be the scored step's"
    )
    _say(f"Saved, in {which}:")
    for path in sorted(files)[:MAX_FILES]:
        _say(f"  {path}  ({files[path]})")
    if len(files) > MAX_FILES:
        _say(f"  … {len(files) - MAX_FILES} more")


def _text(line: bytes) -> str:
    return as_text(line.decode(errors="replace"))


def _say(text: str) -> None:
    typer.echo(as_text(text))


def _say_lines(text: str) -> None:
    typer.echo("\n    ".join(map(as_text, text.splitlines())))
