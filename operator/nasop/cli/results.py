"""Commands that show experiments and their trials."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

from nasop.cli.common import (
    EXIT_FAILED,
    Context,
    Format,
    Kubeconfig,
    Output,
    RunName,
    complain,
    print_json,
)
from nasop.cli.reading import Name, Namespace, Store, reading

if TYPE_CHECKING:
    from nasop.results import StoredRun


class RowFormat(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"


Rows = Annotated[RowFormat, typer.Option("--output", "-o", help="How to print.")]
Everywhere = Annotated[
    bool, typer.Option("--all-namespaces", "-A", help="Those of all namespaces.")
]
Sort = Annotated[
    str | None,
    typer.Option(metavar="COLUMN", help="best, or a column such as loss; -loss turns it round."),
]
Filters = Annotated[
    list[str] | None,
    typer.Option("--filter", metavar="CONDITION", help='Such as state=Failed or "loss<0.5".'),
]
Limit = Annotated[int | None, typer.Option(min=0, help="Only the first so many.")]


def experiments(
    everywhere: Everywhere = False,
    output: Output = Format.TABLE,
    store: Store = None,
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """List the experiments of a cluster, or the runs in a store."""
    with reading(store, namespace, kubeconfig, context) as source:
        found = source.experiments(everywhere)
    if output == Format.JSON:
        return print_json([each._asdict() | {"status": each.status.to_json()} for each in found])
    from nasop.cli.tables import print_experiments

    return print_experiments(found, everywhere) if found else complain("There are no experiments.")


def trials(
    name: Name,
    sort: Sort = None,
    filters: Filters = None,
    limit: Limit = None,
    output: Rows = RowFormat.TABLE,
    store: Store = None,
    namespace: Namespace = None,
    run: RunName = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """List an experiment's trials."""
    from nasop.results import select

    with reading(store, namespace, kubeconfig, context) as source:
        found = source.find(name, run)
        is_ranked = sort == "best"
        chosen = select(found.trials(is_ranked), filters or [], None if is_ranked else sort)
    _print_trials(found, chosen[:limit], output)


def best(
    name: Name,
    output: Output = Format.TABLE,
    store: Store = None,
    namespace: Namespace = None,
    run: RunName = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Show the best trial, with its parameters and its checkpoint."""
    with reading(store, namespace, kubeconfig, context) as source:
        found = source.find(name, run)
    if (trial := found.best()) is None:
        complain(f"{found.no_best_message()}.")
        raise typer.Exit(EXIT_FAILED)
    if output == Format.JSON:
        return print_json(trial)
    from nasop.cli.tables import print_best

    return print_best(trial)


def front(
    name: Name,
    output: Rows = RowFormat.TABLE,
    store: Store = None,
    namespace: Namespace = None,
    run: RunName = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """List the Pareto front: the trials that no other beats on every objective."""
    with reading(store, namespace, kubeconfig, context) as source:
        found = source.find(name, run)
    _print_trials(found, found.front(), output)


def _print_trials(found: "StoredRun", chosen: list[dict[str, Any]], output: RowFormat) -> None:
    if output == RowFormat.JSON:
        print_json(chosen)
    elif output == RowFormat.CSV:
        from nasop.records.spreadsheet import to_csv
        from nasop.results import as_rows

        print(to_csv(*as_rows(chosen)), end="")
    else:
        from nasop.cli.tables import print_trials

        print_trials(found, [found.state.trials[trial["number"]] for trial in chosen])
