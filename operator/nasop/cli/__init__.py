"""The `nasop` command. Commands import what they need when they run, so that it starts quickly."""

import atexit
import gc
from typing import Annotated

import typer

from nasop.cli import (
    browsing,
    comparing,
    control,
    doctor,
    fetching,
    hardware,
    importing,
    initializing,
    manifests,
    old_runs,
    population,
    predicting,
    results,
    running,
    steering,
    tracking,
    trying,
    watching,
    workflow,
)
from nasop.cli.options import expand_where
from nasop.cli.streams import ignore_broken_pipes

app = typer.Typer(
    help="Neural architecture and hyperparameter search, on Kubernetes or a laptop.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    initializing.init,
    manifests.validate,
    manifests.sample,
    doctor.doctor,
    trying.try_trial,
    running.run,
    results.experiments,
    watching.watch,
    results.trials,
    results.best,
    results.front,
    comparing.compare,
    browsing.ui,
    fetching.logs,
    fetching.checkpoint,
    fetching.report,
    fetching.draw,
    workflow.derive,
    workflow.evaluate,
    workflow.train,
    predicting.predict,
    hardware.profile,
    hardware.export,
    control.stop,
    control.resume,
    steering.add,
    steering.retry,
    tracking.mlflow,
    running.operator,
):
    name = {"experiments": "list", "evaluate": "eval", "try_trial": "try"}.get(command.__name__)
    app.command(name)(expand_where(command))
app.add_typer(population.app, name="population")
app.add_typer(old_runs.app, name="runs")
app.add_typer(importing.app, name="import")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"nasop {version('nasop')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_print_version, is_eager=True),
    ] = False,
) -> None:
    pass


def main() -> None:
    # Imports, journals and watch events make many objects and next to no garbage. Looking for it,
    # as often as by default and once more at exit, would take a quarter of a command's time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    ignore_broken_pipes()
    app()
