"""The commands that list a store's runs by size, and trim or delete them."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any

import typer

from nasop.cli.common import EXIT_FAILED, bad_input, eprint, print_json, read_duration, refuse
from nasop.cli.control import OptionalName
from nasop.cli.options import Format, Output, Where, WhereWithoutRun, expand_where
from nasop.cli.results import Everywhere

if TYPE_CHECKING:
    from nasop.client.old_runs.plan import Step
    from nasop.client.old_runs.survey import Surveyed

app = typer.Typer(help="List a store's runs by size, or trim or delete them.", no_args_is_help=True)

OlderThan = Annotated[
    str | None,
    typer.Option(metavar="DURATION", help="Only runs that have been idle this long, such as 30d."),
]
Keep = Annotated[
    int, typer.Option(min=1, help="How many of the best trials keep their checkpoints.")
]
Yes = Annotated[bool, typer.Option("--yes", help="Go ahead. Without this, nothing is removed.")]


@dataclass(frozen=True)
class WhichRuns(Where):
    run: Annotated[
        str | None, typer.Option(help="One run. The default is all of the experiment's runs.")
    ] = None


@app.command("list")
@expand_where
def list_runs(
    where: WhereWithoutRun, everywhere: Everywhere = False, output: Output = Format.TABLE
) -> None:
    """List the runs, the largest first, also those whose experiment has been deleted."""
    from nasop.client.display.tables import print_sizes

    with _surveyed(where, None, everywhere=everywhere) as runs:
        if output == Format.JSON:
            return print_json([run.to_json() for run in runs])
        return print_sizes(runs, everywhere) if runs else eprint("There are no runs.")


@app.command()
@expand_where
def trim(
    where: WhichRuns,
    name: OptionalName = None,
    older_than: OlderThan = None,
    keep: Keep = 1,
    yes: Yes = False,
) -> None:
    """Remove the checkpoints of all but the best trials. Results and logs stay."""
    from nasop.client.old_runs import plan, removal

    choose = _chooser(name, where.run, older_than)
    with _surveyed(where, name, keep=keep) as runs:
        steps = plan.plan_trim(choose(runs), runs)
        _carry_out(steps, runs, removal.trim if yes else None, ("trim", "Trimmed"), bool(name))


@app.command()
@expand_where
def delete(
    where: WhichRuns, name: OptionalName = None, older_than: OlderThan = None, yes: Yes = False
) -> None:
    """Remove runs for good, with their results."""
    from nasop.client.old_runs import plan, removal

    choose = _chooser(name, where.run, older_than)
    with _surveyed(where, name) as runs:
        steps = plan.plan_delete(choose(runs), runs, is_named=where.run is not None)
        _carry_out(steps, runs, removal.delete if yes else None, ("delete", "Deleted"), bool(name))


def _chooser(
    name: str | None, run: str | None, older_than: str | None
) -> "Callable[[list[Surveyed]], list[Surveyed]]":
    from nasop.api.errors import did_you_mean

    if not name and run is not None:
        refuse("--run needs an experiment's name")
    if name == "" or (name is None and older_than is None):
        refuse("give an experiment's name, or --older-than")
    age = None if older_than is None else read_duration(older_than, "--older-than")

    def choose(runs: "list[Surveyed]") -> "list[Surveyed]":
        named = [each for each in runs if name in (None, each.name) and run in (None, each.run)]
        if name and not named:
            wanted = name if run is None else f"{name}/{run}"
            known = [each.name if run is None else each.label for each in runs]
            refuse(f'the store has no run of "{wanted}"{did_you_mean(wanted, known)}')
        now = time.time()
        return [each for each in named if age is None or (each.last_active or now) + age <= now]

    return choose


@contextmanager
def _surveyed(
    where: Where, name: str | None, everywhere: bool = False, keep: int = 1
) -> "Iterator[list[Surveyed]]":
    from nasop.client.cluster import Cluster
    from nasop.client.old_runs.survey import survey
    from nasop.store import FolderStore, open_store

    @cache
    def cluster() -> Cluster:
        found = stack.enter_context(Cluster(where.kubeconfig, where.context, where.namespace))
        eprint(f"Asking the cluster at {found.server} which runs are in use.")
        return found

    def ask(namespace: str) -> list[dict[str, Any]]:
        return cluster().experiments_in(namespace)

    advice = "" if where.store is not None else "For runs on this machine, give --store."
    with bad_input(without_cluster=advice), ExitStack() as stack:
        if where.store is not None:
            root, namespace = open_store(where.store), where.namespace or "default"
        elif found := cluster().store_of(name)[0] if name else cluster().likeliest_store():
            root, namespace = found, cluster().namespace
        else:
            refuse(f"no experiment in namespace {cluster().namespace} names a store; give --store")
        if isinstance(root, FolderStore) and not root.path.is_dir():
            refuse(f"{root.url} does not exist")
        namespaces = root.folders("") if everywhere else [namespace]
        runs = [run for each in namespaces for run in survey(root, each, ask, keep)]
        yield sorted(runs, key=lambda run: -run.size)


def _carry_out(
    steps: "list[Step]",
    runs: "list[Surveyed]",
    act: "Callable[[Step], None] | None",
    verbs: tuple[str, str],
    is_named: bool,
) -> None:
    from nasop.api.units import counted
    from nasop.client.display.formatting import as_size, as_text

    for run in runs:
        if run.problem:
            eprint(f"Warning: there is no telling which weights {run.label} needs: {run.problem}")
    due = [step for step in steps if step.size or step.swept]
    for step in steps:
        url, size = step.run.journal.store.url, as_size(step.size)
        if step.refusal or step not in due:
            line = f"Keeping {url}: {step.refusal or 'it has no checkpoints to spare'}."
        else:
            if act:
                act(step)
            what = f"the checkpoints of {counted(len(step.swept), 'trial')}" if step.swept else ""
            done = verbs[1] if act else f"Would {verbs[0]}"
            line = f"{done} {url}: {what or step.run.phase}, {size}."
        typer.echo("\n  ".join(map(as_text, [line, *step.notes])))
    total = as_size(sum(step.size for step in due))
    if not due:
        typer.echo(f"There is nothing to {verbs[0]}.")
    else:
        typer.echo(f"Freed {total}." if act else f"This would free {total}. To do it, add --yes.")
    if is_named and any(step.refusal for step in steps) and not due:
        raise typer.Exit(EXIT_FAILED)
