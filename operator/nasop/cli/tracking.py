"""The command that copies a run to an experiment tracker."""

from nasop.cli.options import Name, Where


def mlflow(where: Where, name: Name) -> None:
    """Copy a run to MLflow."""
    raise NotImplementedError
