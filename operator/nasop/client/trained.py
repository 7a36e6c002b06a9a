"""A trial's trained model, for the commands that take `--factory`."""

from nasop.api.errors import SpecError
from nasop.client.loading import require_trainer
from nasop.engine.state import TrialState
from nasop.results import StoredRun
from nasop.store import StoreError
from nasop.store.manifests import DamagedCheckpoint
from nasop_trial import load_model
from nasop_trial.errors import Invalid
from nasop_trial.model import Model
from nasop_trial.user_code import import_named


def trained_model(run: StoredRun, trial: TrialState, factory: str | None) -> Model:
    """Raises SpecError, NotFound or StoreError."""
    try:
        return _model(run, trial, factory)
    except Invalid as error:
        raise SpecError("", str(error)) from None
    except DamagedCheckpoint as error:
        raise StoreError(str(error)) from None


def _model(run: StoredRun, trial: TrialState, given: str | None) -> Model:
    require_trainer(run, trial)
    named = trial.config["model"].get("factory")
    if named and not given:
        raise Invalid(f"the model was made by {named}; to let that be imported, give --factory")
    if given and not named:
        raise Invalid(f"trial {trial.number} was made by no factory, so leave out --factory")
    checkpoint = run.checkpoint_of(trial.number)
    if not given:
        return load_model(run.store, checkpoint)
    maker = import_named(given, "--factory")
    try:
        return load_model(run.store, checkpoint, maker)
    except (DamagedCheckpoint, StoreError):
        raise
    except Exception as error:  # the user's code may do anything
        cause = " ".join(str(error).split())[:500]
        raise Invalid(f"--factory {given} does not make what {named} did: {cause}") from None
