"""The commands that go on from a search of architectures: derive, eval and train."""

import sys
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nasop.cli.architectures import Plots, Style, Styled, require_new_folder, show
from nasop.cli.common import EXIT_FAILED, eprint, refuse
from nasop.cli.options import Name, Where
from nasop.cli.running import run_to_success

if TYPE_CHECKING:
    from nasop.api.experiment import Experiment
    from nasop.client.architectures import Architecture
    from nasop.client.source import Source
    from nasop.results import StoredRun

_FILE_HELP = "A YAML list of genotypes or of choices, as `derive` prints it."


@dataclass(frozen=True)
class _DeriveWhere(Where):
    # -n is the count.
    namespace: Annotated[str | None, typer.Option(help="The experiment's namespace.")] = None


def derive(
    where: _DeriveWhere,
    name: Name,
    count: Annotated[int, typer.Option("-n", min=1, max=1000, help="How many to print.")] = 1,
    evaluate: Annotated[
        bool, typer.Option("--evaluate", help="Score them as `eval` does, and sort them.")
    ] = False,
    output: Styled = Style.TABLE,
    plots: Plots = None,
) -> None:
    """Print the best architectures of a search: its controller's strongest, or its best trials'."""
    from nasop.client import architectures
    from nasop.engine.state import losses

    with where.source() as source:
        require_new_folder(plots)
        found = source.find(name, where.run)
        if not (best := architectures.derive(found, count)):
            eprint(f"{found.no_best_message()}.")
            raise typer.Exit(EXIT_FAILED)
        if evaluate:
            best = _score(source, where.store, found, best, None)
            spec = found.state.spec
            best.sort(key=lambda one: (not one.metrics, losses(spec, one.metrics)[0] or 0))
        show(best, output, plots)


def evaluate(
    where: Where,
    name: Name,
    file: Annotated[Path, typer.Argument(help=_FILE_HELP)],
    save: Annotated[Path | None, typer.Option(help="A new folder for their weights.")] = None,
    output: Styled = Style.TABLE,
    plots: Plots = None,
) -> None:
    """Score architectures with the weights of a search's supernet."""
    with where.source() as source:
        for folder in plots, save:
            require_new_folder(folder)
        found = source.find(name, where.run)
        scored = _score(source, where.store, found, _read(found, file), save)
        show(scored, output, plots)
    if not all(each.metrics for each in scored):
        raise typer.Exit(EXIT_FAILED)


def train(
    where: Where,
    name: Name,
    file: Annotated[Path | None, typer.Argument(help=f"{_FILE_HELP} Its first is trained.")] = None,
    trial: Annotated[
        int | None, typer.Option(min=0, help="The trial to train. The default is the best.")
    ] = None,
    weights: Annotated[
        bool, typer.Option("--weights", help="Start from the trial's weights, where they fit.")
    ] = False,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on from the trial's last epoch.")
    ] = False,
    epochs: Annotated[
        int | None, typer.Option(min=1, help="Epochs to train, in place of the manifest's.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only print the manifest.")] = False,
) -> None:
    """Train one architecture in full, as an experiment of its own. Run again, it continues."""
    from nasop.client import follow_ups
    from nasop.client.yaml_files import to_yaml

    if resume and file:
        refuse("--resume goes on with a trial's own architecture, so it takes no file")
    if file and trial is not None and not weights:
        refuse("give a file or --trial, or add --weights to start the file's cell from the trial")
    parts = ["weights", "trainer"] if resume else ["weights"] * weights
    with where.source() as source:
        found = source.find(name, where.run)
        origin = found.trial(trial) if parts or not file else None
        if origin and origin.stage == "supernet" and not file:
            refuse(f"trial {origin.number} is the supernet; name an architecture in a file too")
        if file:
            space, decisions = None, _read(found, file)[0].candidate.decisions
        else:
            space, decisions = found.draw_of(found.trial(trial))
        number = origin.number if origin else None
        follow_up = follow_ups.training(
            found, decisions, epochs=epochs, trial=number, parts=parts, space=space
        )
        if dry_run:
            typer.echo(to_yaml(follow_up.to_json()), nl=False)
        else:
            _run_follow_up(source, where.store, found, follow_up)


def _read(found: "StoredRun", file: Path) -> "list[Architecture]":
    from nasop.client.architectures import cell_space, read_architectures
    from nasop.space import Space

    space = cell_space(Space(found.state.manifest), found.name)
    best = found.finalists(1)
    return read_architectures(file, space, best[0].trial.current_decisions if best else {})


def _score(
    source: "Source",
    store: str | None,
    found: "StoredRun",
    architectures: "list[Architecture]",
    save: Path | None,
) -> "list[Architecture]":
    from nasop.client import follow_ups
    from nasop.results import download_checkpoint
    from nasop.space import config_key

    follow_up = follow_ups.scoring(found, [each.candidate for each in architectures])
    with redirect_stdout(sys.stderr):
        done = _run_follow_up(source, store, found, follow_up)
    done = done or source.find(follow_up.metadata.name, None)
    trials = {config_key(trial.config): trial for trial in done.state.trials}
    scored = []
    for index, each in enumerate(architectures):
        if not (trial := trials.get(each.candidate.key)) or not trial.metrics:
            eprint(f"Arch {index} has no score: {trial.message if trial else 'it was not run'}")
        elif save:
            download_checkpoint(done, trial, save / str(index))
        scored.append(replace(each, metrics=trial.metrics if trial else {}))
    return scored


def _run_follow_up(
    source: "Source", store: str | None, origin: "StoredRun", follow_up: "Experiment"
) -> "StoredRun | None":
    """With a store on this machine, and otherwise on the cluster. It exits unless that succeeds."""
    from nasop.client.local import NAMESPACE

    if store is None:
        follow_up = source.with_storage_of(follow_up, origin.name)
    elif origin.namespace != NAMESPACE:
        refuse(f"on this machine, runs are in the namespace {NAMESPACE}; leave out --store")
    return run_to_success(follow_up, source if store is None else None, store)[1]
