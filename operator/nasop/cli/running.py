"""Commands that run experiments: here, or as the operator of a cluster."""

import logging
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nasop.cli.common import EXIT_FAILED, bad_input, eprint, load_checked, refuse
from nasop.cli.options import DEFAULT_STORE, Context, Kubeconfig, LocalStore

if TYPE_CHECKING:
    from nasop.api.experiment import Experiment
    from nasop.api.spec import Spec
    from nasop.api.status import Status
    from nasop.client.local import Result
    from nasop.client.source import Source
    from nasop.results import StoredRun
    from nasop.store import Store

BAD_INPUT_REASONS = (
    "InvalidSpec",
    "DatasetChanged",
    "JournalDamaged",
    "WarmStartFailed",
    "LoadFailed",
    "InvalidData",
)


def run(file: Path, store: LocalStore = None) -> None:
    """Run a search on this machine. Run again, it continues. Ctrl-C stops it at a checkpoint."""
    with suppress(KeyboardInterrupt):  # while nothing runs, Ctrl-C has nothing to save
        _run_all(file, store)


def show_bugs() -> None:
    """Troubles are shown from the status. Only a bug has more to say: its traceback."""
    bugs = logging.StreamHandler()
    bugs.addFilter(lambda record: bool(record.exc_info))
    logging.getLogger("nasop").addHandler(bugs)


def _run_all(file: Path, store: str | None) -> None:
    from nasop.client.local import check_runnable

    show_bugs()
    with bad_input(file):
        experiments = load_checked(file)
        for experiment in experiments:
            check_runnable(experiment.spec)
        failed = False
        for experiment in experiments:
            result = _run_one(experiment, store)
            if result.status.reason in BAD_INPUT_REASONS:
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
    from nasop.client.local import check_runnable

    name = experiment.metadata.name
    if cluster:
        cluster.submit(experiment)
        eprint(f"nasexperiment/{name} runs on the cluster, and goes on if this command ends.")
        status, found = follow(cluster, name, None)
    else:
        check_runnable(experiment.spec)
        result = _run_one(experiment, store)
        status, found = result.status, result.run
    if status.phase == "Failed":
        eprint(f"error: {name} failed: {status.message}")
    if status.phase != "Succeeded":
        raise typer.Exit(EXIT_FAILED if status.phase == "Failed" else 0)
    return status, found


def local_store(spec: "Spec", store: str | None) -> "tuple[Store, str | None]":
    """The root and the endpoint for a run on this machine."""
    from nasop.store import open_store

    endpoint = None
    if store is None:
        store, endpoint = spec.storage.url or DEFAULT_STORE, spec.storage.endpoint
    return open_store(store, endpoint=endpoint), endpoint


def _run_one(experiment: "Experiment", store: str | None) -> "Result":
    import asyncio

    from nasop.backends.local.machine import Machine
    from nasop.cli.progress import Progress
    from nasop.client.local import differences, run_locally

    machine = Machine.detect()
    root, endpoint = local_store(experiment.spec, store)
    for note in differences(experiment.spec, machine):
        eprint(note)
    with closing(Progress(experiment.metadata.name)) as progress:
        result = asyncio.run(run_locally(experiment, root, machine, progress.show, endpoint))
        if result.status.reason not in BAD_INPUT_REASONS:
            how = "Run" if result.interrupted else "Clear the flag and run"
            progress.finish(result.status, result.run, f"{how} it again to go on.")
    if not result.is_stored and result.status.reason not in BAD_INPUT_REASONS:
        eprint("Warning: the latest progress is not in the store, and will be made again.")
    return result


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
