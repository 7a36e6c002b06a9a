"""`nasop init`: a commented manifest to start from."""

import shlex
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from nasop.cli.common import bad_input, eprint, refuse

_ARGUMENTS_HELP = "After --: arguments that the script gets in every trial."
_METRIC_HELP = "The metric to {}. The default is a guess."


class Task(StrEnum):
    CLASSIFICATION = "classification"
    REGRESSION = "regression"


def init(
    file: Annotated[Path, typer.Argument(help="A Python script or a table.")],
    arguments: Annotated[list[str] | None, typer.Argument(help=_ARGUMENTS_HELP)] = None,
    to: Annotated[
        Path | None, typer.Option(help="A new file. The default is named after FILE.")
    ] = None,
    target: Annotated[
        list[str] | None, typer.Option(help="A table's column to predict. It can be repeated.")
    ] = None,
    task: Annotated[Task | None, typer.Option(help="Where the target leaves doubt.")] = None,
    minimize: Annotated[str | None, typer.Option(help=_METRIC_HELP.format("lower"))] = None,
    maximize: Annotated[str | None, typer.Option(help=_METRIC_HELP.format("raise"))] = None,
) -> None:
    """Write a commented manifest to start from, for a script or a table. The script is not run."""
    from nasop.api.datasets import is_table
    from nasop.client.init.layout import name_for
    from nasop.store.files import explained

    if minimize and maximize:
        refuse("give --minimize or --maximize, not both")
    goal = (minimize, "minimize") if minimize else (maximize, "maximize") if maximize else None
    to = to or Path(f"{name_for(file)}.yaml")
    with bad_input():
        with explained("write", to):
            if to.exists():
                refuse(f"{to} is already there; remove it, or name another file with --to")
        if file.suffix.lower() == ".py":
            from nasop.client.init.script import script_manifest

            if target or task:
                refuse("--target and --task are for a table; the script's own go after --")
            text = script_manifest(file, arguments or [], goal)
        elif is_table(file.name):
            from nasop.client.init.table import table_manifest

            if arguments or not target:
                refuse("for a table, name the column to predict with --target COLUMN")
            text = table_manifest(file, target, task and task.value, goal, _warn)
        else:
            refuse(f"{file} is neither a Python script (.py) nor a table (such as .csv)")
        _check(text)
        with explained("write", to), to.open("x", encoding="utf-8") as manifest:
            manifest.write(text)
    typer.echo(to)
    eprint(f"Check its guesses, and then run: nasop try {shlex.quote(str(to))}")


def _warn(text: str) -> None:
    eprint(f"Warning: {text}")


def _check(text: str) -> None:
    from nasop.api.documents import read_documents
    from nasop.api.load import parse_experiment
    from nasop.engine.validation import check_spec

    check_spec(parse_experiment(read_documents(text.encode())[0]).spec, runnable=True)
