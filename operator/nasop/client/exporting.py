"""Exports a trial of a stored run to a folder."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from nasop.api.errors import SpecError
from nasop.client.loading import require_trainer
from nasop.engine.state import TrialState
from nasop.results import StoredRun
from nasop.store import StoreError
from nasop.store.files import explained
from nasop.store.manifests import DamagedCheckpoint
from nasop_trial import load_model
from nasop_trial.data import Dataset, load_dataset
from nasop_trial.errors import Invalid
from nasop_trial.export import export, export_encoder
from nasop_trial.model import Model
from nasop_trial.user_code import import_named


def export_trial(
    run: StoredRun,
    trial: TrialState,
    target: Path,
    *,
    factory: str | None,
    calibration: int | None,
    data_path: Path | None,
) -> dict[str, Any]:
    """With `calibration`, also in int8. `target` is filled only once all has been checked."""
    try:
        model = _model(run, trial, factory)
        dataset = _dataset(run, data_path) if calibration else None
    except Invalid as error:
        raise SpecError("", str(error)) from None
    except DamagedCheckpoint as error:
        raise StoreError(str(error)) from None
    home = target if target.exists() else target.parent
    with explained("write", target):
        home.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(".partial", ".", home, ignore_cleanup_errors=True) as partial:
            if model.info.vocabulary:
                description = export_encoder(model, trial.config["model"], Path(partial))
            else:
                description = export(model, Path(partial), dataset, calibration or 0)
            target.mkdir(exist_ok=True)
            for file in Path(partial).iterdir():
                file.replace(target / file.name)
    return description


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


def _dataset(run: StoredRun, path: Path | None) -> Dataset:
    data = run.state.manifest.data
    assert data
    if data.text:
        raise Invalid("--int8 is not for a pretrained model; ONNX Runtime can quantise its export")
    elsewhere = {"path": str(path), "url": None} if path else {}
    dataset = load_dataset(data.model_copy(update={"test": None, **elsewhere}))
    if run.state.dataset not in (None, dataset.digest):
        raise Invalid(f"{path or data.title} is not the data that {run.name} was trained on")
    return dataset
