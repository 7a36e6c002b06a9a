"""`nasop predict`: a trained network's predictions for a table's rows."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from nasop.cli.common import eprint, refuse
from nasop.cli.options import Name, Where
from nasop.cli.streams import exit_on_broken_pipe


def predict(
    where: Where,
    name: Name,
    file: Annotated[Path, typer.Argument(help="A table with the columns that were trained on.")],
    to: Annotated[
        Path | None, typer.Option(help="The CSV file to write. The default is standard output.")
    ] = None,
    trial: Annotated[
        int | None, typer.Option(min=0, help="The trial's number. The default is the best trial.")
    ] = None,
    factory: Annotated[str | None, typer.Option(help="Your model's module:function.")] = None,
) -> None:
    """Write a prediction for each row of a table, as CSV."""
    from nasop.api.units import counted
    from nasop.store import FolderStore
    from nasop.store.files import explained

    with where.open(name) as found:
        with explained("read", file):
            file.stat()  # before the seconds that torch takes to load
            if to and to.exists() and to.samefile(file):
                refuse(f"--to would overwrite {file}; name another file")
        chosen = found.trial(trial)
        from nasop.client.predicting import predictor_for
        from nasop.client.trained import trained_model
        from nasop_trial.data import TableError
        from nasop_trial.errors import Invalid

        model = trained_model(found, chosen, factory)
        try:
            with explained("read", file):
                predictions = predictor_for(found, model).predict(file)
        except (Invalid, TableError) as error:
            refuse(str(error))
        for warning in predictions.warnings:
            eprint(f"Warning: {warning}")
        if to:
            FolderStore(to.parent).put(to.name, predictions.csv().encode())
            eprint(f"Trial {chosen.number} predicted {counted(len(predictions.table), 'row')}.")
            typer.echo(to)
    if not to:
        exit_on_broken_pipe()
        sys.stdout.buffer.write(predictions.csv().encode())
