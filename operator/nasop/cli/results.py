"""Commands that show experiments and their trials."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

from nasop.cli.common import EXIT_FAILED, eprint, print_json
from nasop.cli.options import OUTPUT, Format, Name, Output, Where, WhereWithoutRun

if TYPE_CHECKING:
    from nasop.results import StoredRun


class RowFormat(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"


Rows = Annotated[RowFormat, OUTPUT]
Everywhere = Annotated[bool, typer.Option("--all-namespaces", "-A", help="List every namespace.")]
Sort = Annotated[
    str | None,
    typer.Option(metavar="COLUMN", help="best, or a column such as loss; -loss reverses it."),
]
Filters = Annotated[
    list[str] | None,
    typer.Option("--filter", metavar="CONDITION", help='Such as state=Failed or "loss<0.5".'),
]
Limit = Annotated[int | None, typer.Option(min=0, help="List at most this many.")]


def experiments(
    where: WhereWithoutRun, everywhere: Everywhere = False, output: Output = Format.TABLE
) -> None:
    """List the experiments of a cluster, or the runs in a store."""
    with where.source() as source:
        found = source.experiments(everywhere)
    if output == Format.JSON:
        return print_json([each._asdict() | {"status": each.status.to_json()} for each in found])
    from nasop.client.display.tables import print_experiments

    return print_experiments(found, everywhere) if found else eprint("There are no experiments.")


def trials(
    where: Where,
    name: Name,
    sort: Sort = None,
    filters: Filters = None,
    limit: Limit = None,
    output: Rows = RowFormat.TABLE,
) -> None:
    """List an experiment's trials."""
    from nasop.results import select

    with where.open(name) as found:
        is_ranked = sort == "best"
        chosen = select(found.trials(is_ranked), filters or [], None if is_ranked else sort)
    _print_trials(found, chosen[:limit], output)


def best(where: Where, name: Name, output: Output = Format.TABLE) -> None:
    """Show the best trial, with its parameters and its checkpoint."""
    with where.open(name) as found:
        trial = found.best()
    if trial is None:
        eprint(f"{found.no_best_message()}.")
        raise typer.Exit(EXIT_FAILED)
    if output == Format.JSON:
        return print_json(trial)
    from nasop.client.display.tables import print_best

    return print_best(found)


def front(where: Where, name: Name, output: Rows = RowFormat.TABLE) -> None:
    """List the Pareto front: the trials that no other beats on every objective."""
    with where.open(name) as found:
        chosen = found.front()
    _print_trials(found, chosen, output)


def _print_trials(found: "StoredRun", chosen: list[dict[str, Any]], output: RowFormat) -> None:
    if output == RowFormat.JSON:
        print_json(chosen)
    elif output == RowFormat.CSV:
        from nasop.records.spreadsheet import to_csv
        from nasop.results import as_rows

        print(to_csv(*as_rows(chosen)), end="")
    else:
        from nasop.client.display.tables import print_trials

        print_trials(found, [found.state.trials[trial["number"]] for trial in chosen])
