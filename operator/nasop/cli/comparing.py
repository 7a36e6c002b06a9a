"""The command that shows what differs between two trials or two runs."""

from itertools import groupby
from typing import TYPE_CHECKING, Annotated

import typer

from nasop.cli.common import print_json
from nasop.cli.completion import experiment_names
from nasop.cli.options import Format, Output, WhereWithoutRun

if TYPE_CHECKING:
    from nasop.client.comparison import Row

_TARGET_HELP = "NAME or NAME/RUN for a run. Add :NUMBER or :best for a trial."
_MAX_CELL = 60

Target = Annotated[str, typer.Argument(help=_TARGET_HELP, autocompletion=experiment_names)]


def compare(where: WhereWithoutRun, a: Target, b: Target, output: Output = Format.TABLE) -> None:
    """Show what differs between two trials, or between two runs."""
    from nasop.client import comparison

    with where.source() as source:
        left, right = comparison.find_sides(source, a, b)
    rows = comparison.compare(left, right)
    if output == Format.JSON:
        print_json({"a": left.label, "b": right.label, "rows": [row.to_json() for row in rows]})
    else:
        _print_differences(rows, left.label, right.label)


def _print_differences(rows: "list[Row]", left: str, right: str) -> None:
    from nasop.api.units import counted
    from nasop.client.display.formatting import as_text

    if not (different := [row for row in rows if row.differs]):
        return typer.echo(f"{left} and {right} do not differ.")
    lines = [("", left, right)]
    for group, own in groupby(different, lambda row: row.group):
        lines.append((group, "", ""))
        lines += [(f"  {as_text(row.name)}", *_cells(*row.texts)) for row in own]
    widths = [max(len(line[column]) for line in lines) for column in (0, 1)]
    for name, a, b in lines:
        typer.echo(f"{name:<{widths[0]}}  {a:<{widths[1]}}  {b}".rstrip())
    return typer.echo(f"\nThey agree in {counted(len(rows) - len(different), 'other value')}.")


def _cells(a: str, b: str) -> tuple[str, str]:
    """Of long texts, such as scripts, the part where they begin to differ."""
    same = next((i for i, pair in enumerate(zip(a, b, strict=False)) if pair[0] != pair[1]), None)
    same = min(len(a), len(b)) if same is None else same
    start = max(0, same - _MAX_CELL // 3) if max(len(a), len(b)) > _MAX_CELL else 0

    def cut(text: str) -> str:
        end = start + _MAX_CELL
        return "…" * bool(start) + text[start:end] + "…" * (len(text) > end) or "-"

    return cut(a), cut(b)
