import sys

import pytest
import torch

from nasop.network import build_graph
from nasop.store import open_store
from nasop_trial import evaluate, load_model
from nasop_trial import user_code as importer
from nasop_trial.errors import Invalid
from tests.checkpoints import save_checkpoint, to_files
from tests.unit.trial import user
from tests.unit.trial.learning import LAYERS, OUTPUT, USER, digits, epoch, new, tensors, weights


def test_a_factory_gets_its_arguments_and_trains_and_is_measured_as_its_layers_would_be():
    layers = [OUTPUT[0], {"dense": {"units": 5}}, {"activation": "relu"}, OUTPUT[1]]
    graph = build_graph({"layers": layers}, (1, 8, 8), 10)
    size = {"parameters": graph.parameters, "flops": graph.flops}
    assert epoch(new({"factory": f"{USER}:mlp", "args": {"width": 5}})) == epoch(new(layers)) | size


@pytest.mark.parametrize("name", ["lazy", "Moody"])
def test_loading_a_factorys_model_needs_the_factory(tmp_path, name):
    learner, store = new({"factory": f"{USER}:{name}"}), open_store(str(tmp_path))
    metrics = epoch(learner)
    save_checkpoint(store, "saved", to_files(learner.checkpoint()))
    with pytest.raises(Invalid, match=f"{USER}:{name}: pass that as `factory`"):
        load_model(store, "saved")
    before = torch.get_rng_state()
    model = load_model(store, "saved", factory=getattr(user, name))
    assert torch.equal(torch.get_rng_state(), before)
    scores = evaluate(model, *tensors(digits().dataset.validation))
    assert scores["loss"] == pytest.approx(metrics["val_loss"])


def test_a_null_factory_is_none():
    assert epoch(new({"layers": LAYERS, "factory": None, "hooks": None})) == epoch(new())


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ({"factory": "no.such:make"}, "factory: cannot import no.such:make"),
        ({"factory": f"{USER}:absent"}, "has no attribute 'absent'"),
        ({"factory": f"{USER}:NOT_CALLABLE"}, "not a function or a class"),
        ({"factory": f"{USER}:mlp", "args": {"depth": 2}}, "args do not suit .*'depth'"),
        ({"factory": f"{USER}:no_module"}, "gave a str"),
        ({"factory": f"{USER}:lazy", "args": {"outputs": 3}}, r"\(2, 3\), .* needs \(2, 10\)"),
        ({"factory": f"{USER}:frozen"}, "no parameters to train"),
        ({"layers": OUTPUT, "hooks": f"{USER}:Absent"}, "hooks: cannot import"),
        ({"layers": OUTPUT, "hooks": f"{USER}:Misspelt"}, "neither before_model nor after_model"),
    ],
)
def test_user_code_that_cannot_work_is_invalid(model, words):
    with pytest.raises(Invalid, match=words):
        new(model)


def hooked(name, **training):
    return new({"layers": OUTPUT, "hooks": f"{USER}:{name}"}, **training)


@pytest.mark.parametrize("name", ["Mixup", "Vandal"])
def test_before_model_changes_what_is_trained_on_and_not_what_is_validated_on(name):
    plain, changed = (
        epoch(learner)
        for learner in (new(OUTPUT, optimizer={"lr": 0}), hooked(name, optimizer={"lr": 0}))
    )
    assert changed["train_loss"] != plain["train_loss"]
    assert changed["val_loss"] == plain["val_loss"]


def test_after_model_gives_the_loss_or_leaves_it_alone():
    learner = hooked("NoLoss")
    before = weights(learner)
    epoch(learner)
    assert torch.equal(weights(learner), before)
    assert epoch(hooked("Onlooker")) == epoch(new(OUTPUT))


def test_the_users_modules_are_imported_afresh_but_not_installed_ones(tmp_path, monkeypatch):
    for name, text in {
        "site/some_library.py": "def make(): ...",
        "own_lab/state.py": "calls = []",
        "own_lab/nets.py": "import some_library\nfrom own_lab import state\n"
        "def make():\n state.calls.append(1)\n return len(state.calls), some_library",
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path / "site")
    monkeypatch.setattr(importer, "_INSTALLED", (str(tmp_path / "site"),))
    monkeypatch.setattr(importer, "_imported", set())
    results = []
    for _ in range(2):
        importer.import_named("some_library:make", "field")
        results.append(importer.import_named("own_lab.nets:make", "field")())
        importer.forget_imported()
    assert results == [(1, sys.modules.pop("some_library"))] * 2
