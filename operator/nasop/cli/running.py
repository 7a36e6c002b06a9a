"""Commands that run experiments: here, or as the operator of a cluster."""

import logging
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nasop.cli.common import EXIT_FAILED, bad_input, eprint, load_checked, refuse
from nasop.cli.options import Context, Kubeconfig, LocalStore

if TYPE_CHECKING:
    from nasop.api.experiment import Experiment
    from nasop.api.status import Status
    from nasop.client.source import Source
    from nasop.results import StoredRun


def run(file: Path, store: LocalStore = None) -> None:
    """Run a search on this machine. Run again, it continues. Ctrl-C stops it at a checkpoint."""
    with suppress(KeyboardInterrupt):  # while nothing runs, Ctrl-C has nothing to save
        _run_all(file, store)


def _run_all(file: Path, store: str | None) -> None:
    from nasop.client.foreground import run_in_foreground
    from nasop.client.local import check_runnable, is_bad_input

    with bad_input(file):
        experiments = load_checked(file)
        for experiment in experiments:
            check_runnable(experiment.spec)
        failed = False
        for experiment in experiments:
            result = run_in_foreground(experiment, store)
            if is_bad_input(result.status):
                refuse(f"{file}: {result.status.message}")
            failed |= result.status.phase == "Failed"
            if result.interrupted:
                break
    if failed:
        raise typer.Exit(EXIT_FAILED)


def run_to_success(
    experiment: "Experiment", cluster: "Source | None", store: str | None
) -> "tuple[Status, StoredRun | None]":
    """On the `cluster`, or else on this machine. It exits unless that succeeds."""
    from nasop.cli.watching import follow
    from nasop.client.foreground import run_in_foreground
    from nasop.client.local import check_runnable

    name = experiment.metadata.name
    if cluster:
        cluster.submit(experiment)
        eprint(f"nasexperiment/{name} runs on the cluster, and goes on if this command ends.")
        status, found = follow(cluster, name, None)
    else:
        check_runnable(experiment.spec)
        result = run_in_foreground(experiment, store)
        status, found = result.status, result.run
    if status.phase == "Failed":
        eprint(f"error: {name} failed: {status.message}")
    if status.phase != "Succeeded":
        raise typer.Exit(EXIT_FAILED if status.phase == "Failed" else 0)
    return status, found


def operator(
    config: Annotated[Path, typer.Option(help="The configuration file that the chart writes.")],
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Run the controller."""
    import asyncio

    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("nasop").setLevel(logging.INFO)
    with bad_input():
        from nasop.controller.main import operate
        from nasop.controller.settings import load_settings

        asyncio.run(operate(load_settings(config), kubeconfig, context))
