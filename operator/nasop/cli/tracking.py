"""The command that copies a run to an experiment tracker."""

from typing import Annotated

import typer

from nasop.cli.common import refuse
from nasop.cli.options import Name, Where

_URI = typer.Option(envvar="MLFLOW_TRACKING_URI", help="MLflow's address.", metavar="URI")
_EXPERIMENT = typer.Option(
    envvar="MLFLOW_EXPERIMENT_NAME", help="MLflow's experiment. The default is NAME."
)


def mlflow(
    where: Where,
    name: Name,
    tracking_uri: Annotated[str | None, _URI] = None,
    experiment: Annotated[str | None, _EXPERIMENT] = None,
) -> None:
    """Copy a run to MLflow. Run again, it adds what is new."""
    from nasop.api.units import counted
    from nasop.client.mlflow_copy import CopyError, copy_to_mlflow

    if not tracking_uri:
        refuse("say where MLflow is, with --tracking-uri or MLFLOW_TRACKING_URI")
    with where.open(name) as found:
        try:
            copied = copy_to_mlflow(found, tracking_uri, experiment or name)
        except CopyError as error:
            refuse(str(error))
    trials = copied.trials
    counts = ", ".join(f"{trials[kind]:,} {kind}" for kind in ("new", "updated", "unchanged"))
    deleted = f", {trials['deleted']:,} deleted in MLflow" if trials["deleted"] else ""
    typer.echo(f"{counted(trials.total(), 'trial')}: {counts}{deleted}.")
    if copied.url:
        typer.echo(copied.url)
