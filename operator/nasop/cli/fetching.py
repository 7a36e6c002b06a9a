"""Commands that fetch what a run has left: logs, a checkpoint, a report, a drawing."""

import codecs
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from nasop.cli.common import eprint, refuse
from nasop.cli.options import Name, TrialNumber, Where
from nasop.cli.streams import exit_on_broken_pipe


def logs(
    where: Where,
    name: Name,
    trial: Annotated[
        int | None, typer.Argument(min=0, help="The trial's number. Without it, the search's log.")
    ] = None,
    attempt: Annotated[
        int | None, typer.Option(min=1, help="Which attempt. The default is the latest.")
    ] = None,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Keep printing until the attempt ends.")
    ] = False,
) -> None:
    """Print a trial's log, also after its pod is gone."""
    from nasop.client.logs import trial_log

    if trial is None and (attempt or follow):
        refuse("--attempt and --follow need a trial's number; `nasop watch` follows a search")
    exit_on_broken_pipe()
    with where.source() as source:
        found = source.find(name, where.run)
        if trial is None:
            _print_log([found.search_log()])
        else:
            _print_log(trial_log(source, found, trial, attempt, follow))


def checkpoint(
    where: Where,
    name: Name,
    trial: TrialNumber = None,
    to: Annotated[
        Path | None, typer.Option(help="A new folder. The default is NAME-TRIAL.")
    ] = None,
) -> None:
    """Download the checkpoint that scores a trial."""
    from nasop.results import download_checkpoint

    with where.open(name) as found:
        chosen = found.trial(trial)
        target = to or Path(f"{name}-{chosen.number}")
        if note := download_checkpoint(found, chosen, target):
            eprint(note)
    typer.echo(target)


def report(
    where: Where,
    name: Name,
    to: Annotated[
        Path | None, typer.Option("--to", "-o", help="The file to write. The default is NAME.html.")
    ] = None,
) -> None:
    """Write one HTML page about a search, which needs no network to be read."""
    from nasop.store import FolderStore

    target = to or Path(f"{name}.html")
    with where.source() as source:
        from nasop.report import render

        found = source.find(name, where.run)
        live = None if where.run else source.live_status(name)
        page = render(found, live or found.status())
        FolderStore(target.parent).put(target.name, page.encode())
    typer.echo(target)


def draw(where: Where, name: Name, trial: TrialNumber = None) -> None:
    """Print a trial's network and its cells for Graphviz: pipe it to `dot -Tsvg`."""
    from nasop.network import graph_for
    from nasop.network.dot import to_dot
    from nasop.network.genotypes import genotypes_in

    with where.open(name) as found:
        model, data = found.trial(trial).config.get("model"), found.state.data
        if not (model and data):
            refuse(f"{name} runs a program of your own, whose network nasop does not know")
        graph = graph_for(model, data)
    typer.echo(to_dot(graph, [genotype for _, genotype in genotypes_in(model)]), nl=False)


def _print_log(chunks: Iterable[bytes]) -> None:
    """A pipe gets the bytes as they are, and a terminal nothing that would command it."""
    from nasop.engine.util import printable

    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    for chunk in chunks:
        if sys.stdout.isatty():
            pieces = decoder.decode(chunk).split("\r")  # which progress bars need
            sys.stdout.write("\r".join(map(printable, pieces)))
        else:
            sys.stdout.buffer.write(chunk)
        sys.stdout.flush()
