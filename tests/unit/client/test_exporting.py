from types import SimpleNamespace

import pytest

from nasop.api.errors import SpecError
from nasop.client.exporting import export_trial
from nasop.store import FolderStore
from tests.checkpoints import save_checkpoint, to_files
from tests.unit.trial.learning import LAYERS, USER, new

MLP = {"factory": f"{USER}:mlp"}


@pytest.mark.parametrize(
    ("model", "factory", "message"),
    [
        (
            {"layers": LAYERS},
            f"{USER}:mlp",
            "trial 0 was made by no factory, so leave out --factory",
        ),
        (MLP, None, "to let that be imported, give --factory"),
        (MLP, f"{USER}:lazy", ":lazy does not make what .*:mlp did: .*size mismatch"),
    ],
)
def test_a_factory_that_is_not_the_trials_is_refused(tmp_path, model, factory, message):
    store, target = FolderStore(tmp_path), tmp_path / "exported"
    save_checkpoint(store, "saved", to_files(new(model).checkpoint()))
    run = SimpleNamespace(store=store, checkpoint_of=lambda number: "saved")
    trial = SimpleNamespace(number=0, config={"model": model})
    with pytest.raises(SpecError, match=message):
        export_trial(run, trial, target, factory=factory, calibration=None, data_path=None)
    assert not target.exists()
