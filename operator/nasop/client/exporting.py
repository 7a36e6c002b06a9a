"""Exports a trial of a stored run to a folder."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from nasop.api.errors import SpecError
from nasop.client.trained import trained_model
from nasop.engine.state import TrialState
from nasop.results import StoredRun
from nasop.store.files import explained
from nasop_trial.data import Dataset, load_dataset
from nasop_trial.errors import Invalid
from nasop_trial.export import export, export_encoder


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
    model = trained_model(run, trial, factory)
    try:
        dataset = _dataset(run, trial, data_path) if calibration else None
    except Invalid as error:
        raise SpecError("", str(error)) from None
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


def _dataset(run: StoredRun, trial: TrialState, path: Path | None) -> Dataset:
    data = run.state.manifest.data
    assert data
    if data.text:
        raise Invalid("--int8 is not for a pretrained model; ONNX Runtime can quantise its export")
    elsewhere = {"path": str(path), "url": None} if path else {}
    fold = data.fold_of(trial.repeat)
    dataset = load_dataset(data.model_copy(update={"test": None, **elsewhere}), fold=fold)
    if run.state.dataset not in (None, dataset.digest):
        raise Invalid(f"{path or data.title} is not the data that {run.name} was trained on")
    return dataset
