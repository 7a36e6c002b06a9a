"""The commands that turn a search into a folder of records, and such folders into a search."""

from pathlib import Path
from typing import Annotated

import typer

from nasop.cli.common import bad_input, eprint
from nasop.cli.options import Name, Where, expand_where

app = typer.Typer(help="Export a population, or start a search from one.", no_args_is_help=True)


@app.command()
@expand_where
def export(where: Where, name: Name, folder: Path) -> None:
    """Write a template and a record for each trial. What would be replaced is backed up."""
    from nasop.api.units import counted
    from nasop.client import population

    with where.open(name) as found:
        count = population.export(found, folder)
    typer.echo(f"Wrote {counted(count, 'record')} to {folder}.")


@app.command()
def seed(
    folders: list[Path],
    name: Annotated[
        str | None, typer.Option(help="The new experiment's name. The default ends in -seeded.")
    ] = None,
) -> None:
    """Print the manifest of a search that starts with the records in these folders."""
    from nasop.client import population
    from nasop.client.yaml_files import to_yaml

    with bad_input():
        experiment = population.seed(folders, name, eprint)
    typer.echo(to_yaml(experiment.to_json()), nl=False)
