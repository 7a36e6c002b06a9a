"""A run's results for Python, each in one call."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nasop.client.source import open_source
from nasop.engine.state import TrialState
from nasop.results import StoredRun, as_rows
from nasop_trial.errors import Invalid

if TYPE_CHECKING:
    import pandas


def load_trials(
    name: str,
    store: str | Path | None = None,
    *,
    namespace: str | None = None,
    run: str | None = None,
    kubeconfig: str | Path | None = None,
    context: str | None = None,
) -> "pandas.DataFrame":
    """Returns a data frame with a row for each trial, indexed by the trial's number.

    `store` is a folder or `s3://…`. Without it, the cluster says where the run is stored. Raises
    `LookupError` if there is no such run.
    """
    try:
        import pandas
    except ModuleNotFoundError:
        raise ModuleNotFoundError('a data frame needs the "analysis" extra of nasop') from None

    with open_source(store, namespace, kubeconfig, context) as source:
        found = source.find(name, run)
        columns, rows = as_rows(found.trials())
    return pandas.DataFrame(rows, columns=columns).set_index("number")


def load_model(
    name: str,
    store: str | Path | None = None,
    *,
    trial: int | None = None,
    factory: Callable[..., Any] | None = None,
    namespace: str | None = None,
    run: str | None = None,
    kubeconfig: str | Path | None = None,
    context: str | None = None,
) -> Any:
    """The best trial's `nn.Module`, or this `trial`'s, on the CPU and in eval mode.

    It takes the dataset's raw values. A module of your own needs its `factory`.
    """
    with open_source(store, namespace, kubeconfig, context) as source:
        return model_of(source.find(name, run), trial, factory)


def model_of(run: StoredRun, trial: int | None, factory: Callable[..., Any] | None) -> Any:
    import nasop_trial

    require_trainer(run, run.trial(trial))
    return nasop_trial.load_model(run.store, run.checkpoint_of(trial), factory)


def require_trainer(run: StoredRun, trial: TrialState) -> None:
    """Raises Invalid unless the built-in trainer ran the trial."""
    if "model" not in trial.config:
        raise Invalid(
            f"{run.name} runs a program of your own, whose network nasop does not know; "
            f"`nasop checkpoint {run.name}` downloads the files that it saved"
        )
