"""The commands for the device that a network ships on: profile and export."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, Annotated, Any

import typer

from nasop.cli.architectures import require_new_folder
from nasop.cli.common import EXIT_FAILED, bad_input, eprint, load_one, refuse
from nasop.cli.options import LocalStore, Name, TrialNumber, Where
from nasop.cli.running import run_to_success

if TYPE_CHECKING:
    from nasop.api.experiment import Experiment
    from nasop.api.spec import Spec
    from nasop.client.source import Source

CALIBRATION = 512
_NODE_HELP = "Time on the cluster, on the node of this name or with this KEY=VALUE label."


@dataclass(frozen=True)
class _ProfileWhere(Where):
    store: LocalStore = None
    run: Annotated[
        str | None, typer.Option(help="The run's name. A new one times everything again.")
    ] = None


def profile(
    where: _ProfileWhere,
    file: Path,
    listing: Annotated[bool, typer.Option("--list", help="Only list the primitives.")] = False,
    node: Annotated[str | None, typer.Option(help=_NODE_HELP)] = None,
) -> None:
    """Time a space on the target of spec.hardware, and save a latency table in the store."""
    from nasop.client import follow_ups

    if listing and (node or where.store or where.run):
        refuse("--list times nothing, so it takes no --node, --store or --run")
    if node and where.store:
        refuse("--node times on the cluster, which has its own store; leave out --store")
    if not node and (where.namespace or where.kubeconfig or where.context):
        refuse("--namespace, --kubeconfig and --context are for a cluster; name a --node")
    with bad_input(file):
        experiment = load_one(file, "profile")
        follow_up = follow_ups.profiling(experiment, node, where.run)
        if listing:
            return _list_primitives(follow_up.spec)
    from nasop.client.foreground import local_store
    from nasop.client.local import NAMESPACE
    from nasop.client.source import StoreSource

    with suppress(KeyboardInterrupt):
        if node:
            namespace = where.namespace or experiment.metadata.namespace
            with replace(where, store=None, namespace=namespace).source() as source:
                _profile(follow_up, source, source, None)
        else:
            with bad_input(file):
                root, _ = local_store(follow_up.spec, where.store or None)
                _profile(follow_up, StoreSource(root, NAMESPACE), None, where.store)
    return None


def export(
    where: Where,
    name: Name,
    trial: TrialNumber = None,
    to: Annotated[
        Path | None, typer.Option(help="A new folder. The default is NAME-TRIAL-export.")
    ] = None,
    int8: Annotated[
        bool, typer.Option("--int8", help="Also write an int8 model, and score it.")
    ] = False,
    calibration: Annotated[
        int | None,
        typer.Option(min=1, help=f"Training samples for --int8; {CALIBRATION} if unset."),
    ] = None,
    data: Annotated[Path | None, typer.Option(help="Where the dataset is, for --int8.")] = None,
    factory: Annotated[str | None, typer.Option(help="Your model's module:function.")] = None,
    front: Annotated[
        bool, typer.Option("--front", help="All of the Pareto front, a folder for each trial.")
    ] = False,
) -> None:
    """Write a trial as ONNX and as a torch.export program, both checked against PyTorch."""
    if (calibration or data) and not int8:
        refuse("--calibration and --data are for --int8")
    if front and trial is not None:
        refuse("give --front or --trial, not both")
    with where.open(name) as found:
        chosen = found.trial(trial)
        require_new_folder(
            home := to or Path(f"{name}-{'front' if front else chosen.number}-export")
        )
        members = [result.trial for result in found.pareto_front()] or [chosen]
        targets = (
            [(each, home / str(each.number)) for each in members] if front else [(chosen, home)]
        )
        from nasop.client.exporting import export_trial
        from nasop_trial.export import ExportFailed

        samples = (calibration or CALIBRATION) if int8 else None
        for each, target in targets:
            try:
                description = export_trial(
                    found, each, target, factory=factory, calibration=samples, data_path=data
                )
            except ExportFailed as error:
                eprint(f"error: {error}")
                raise typer.Exit(EXIT_FAILED) from None
            _print_checks(description)
            typer.echo(target)


def _profile(
    follow_up: "Experiment", results: "Source", cluster: "Source | None", store: str | None
) -> None:
    from nasop.engine.runtime import BackendError
    from nasop.engine.state import NotFound
    from nasop.engine.suggest import load_table
    from nasop.store import StoreError

    name = follow_up.metadata.name
    with suppress(NotFound):
        known = cluster.live_status(name) if cluster else results.find(name, None).status()
        if known and known.trials.total:
            cause = "is a search, which a profile of that name would replace"
            refuse(f"{name} {cause}; give hardware.table another name")
    status, found = run_to_success(follow_up, cluster, store)
    assert status.hardware
    # A user may be allowed to start a profile on a cluster, and not to read its store.
    with suppress(BackendError, NotFound, StoreError):
        table = load_table((found or results.find(name, follow_up.spec.run)).store)
        times = [each.timing.milliseconds for each in table.networks]
        span = f"{min(times):.3g} to {max(times):.3g} ms"
        typer.echo(f"The networks take {span}, with a median of {median(times):.3g} ms.")
    typer.echo(f"The table is {status.hardware.table}")
    typer.echo(f"To search with it, set hardware.table to {{name: {name}}}.")


def _print_checks(description: dict[str, Any]) -> None:
    for file, share in description["differences"].items():
        eprint(f"{file} is within {share:.1e} of PyTorch's output.")
    if int8 := description.get("int8"):
        changes = (f"{k} {v:.4g} -> {int8['int8'][k]:.4g}" for k, v in int8["float32"].items())
        eprint(f"int8, on {int8['validationSamples']:,} validation samples: {', '.join(changes)}")


def _list_primitives(spec: "Spec") -> None:
    from nasop.cost.survey import draw_networks, list_primitives
    from nasop.engine.runtime import runtime_of
    from nasop.space.choices import is_module

    assert spec.hardware
    if is_module(spec.model):
        refuse("--list needs a model made of layers; a module is timed only as a whole")
    if not (data := runtime_of(spec).known_data()):
        refuse("--list does not read the data, so it needs data.shape, data.outputs and data.task")
    for each in list_primitives(spec, data, draw_networks(spec, data, spec.hardware.networks)):
        typer.echo(each.key)
