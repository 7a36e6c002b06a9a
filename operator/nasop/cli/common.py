"""The error handling and the printing that commands share."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import typer

if TYPE_CHECKING:
    from nasop.api.experiment import Experiment

EXIT_FAILED = 1
EXIT_BAD_INPUT = 2
_EXTRAS = {
    **dict.fromkeys(["kubernetes", "kopf", "prometheus_client"], "cluster"),
    **dict.fromkeys(["itables", "jinja2", "plotly"], "analysis"),
    "mlflow": "mlflow",
    **dict.fromkeys(["torch", "safetensors", "pyarrow"], "trainer"),
    **dict.fromkeys(["onnx", "onnxruntime", "onnxscript"], "export"),
}


def eprint(message: str) -> None:
    from nasop.engine.util import printable

    typer.echo("\n".join(map(printable, message.splitlines())), err=True)


def refuse(message: str) -> NoReturn:
    eprint(f"error: {message}")
    raise typer.Exit(EXIT_BAD_INPUT)


@contextmanager
def bad_input(source: object = None, without_cluster: str = "") -> Iterator[None]:
    """Turns the errors that are the user's to mend into a message and exit status 2."""
    from nasop.api.errors import SpecError
    from nasop.engine.runtime import BackendError
    from nasop.engine.state import NotFound
    from nasop.store import StoreError
    from nasop.store.journal import JournalError

    try:
        yield
    except SpecError as error:
        refuse(f"{source}: {error}" if source else str(error))
    except (NotFound, StoreError, JournalError) as error:
        refuse(str(error))
    except BackendError as error:
        refuse(f"{error}\n{without_cluster}")
    except ModuleNotFoundError as error:
        if (extra := _EXTRAS.get((error.name or "").partition(".")[0])) is None:
            raise
        advice = without_cluster if extra == "cluster" else ""
        refuse(f'this needs the "{extra}" extra of nasop, which is not installed\n{advice}')


def load_checked(file: Path, *, runnable: bool = True) -> "list[Experiment]":
    from nasop.api.load import load_experiments
    from nasop.engine.validation import check_spec

    experiments = load_experiments(
        file, runnable=runnable, warn=lambda text: eprint(f"Warning: {file}: {text}")
    )
    for experiment in experiments:
        check_spec(experiment.spec, runnable=runnable)
    return experiments


def load_one(file: Path, command: str, *, runnable: bool = True) -> "Experiment":
    experiment, *others = load_checked(file, runnable=runnable)
    if others:
        refuse(f"{file}: holds {len(others) + 1} experiments, and {command} takes one")
    return experiment


def read_duration(text: str, option: str) -> float:
    from nasop.api.units import seconds

    try:
        return seconds(text)
    except ValueError as error:
        refuse(f"{option} {error}")


def print_json(value: Any) -> None:
    typer.echo(json.dumps(value, indent=2))
