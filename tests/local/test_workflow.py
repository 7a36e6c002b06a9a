"""Search, sample, derive, eval and train, as a user runs them."""

import json
import signal

import pytest
import torch
import yaml

import nasop
import nasop_trial
from tests.local.laptop import BIN, Laptop
from tests.testbed.processes import run

OPS = ["none", "skip_connect", "nor_conv_1x1"]
CELL = {"nb201": {"cells": 1, "channels": {"param": "channels"}, "ops": OPS}}
DATA = {"name": "digits", "validation": 200}


def cells(algorithm, settings=None, **fields):
    return {
        "objectives": [{"metric": "val_accuracy", "direction": "maximize"}],
        "parameters": {"channels": 4},
        "model": {"layers": [CELL, {"globalAvgPool": {}}, {"dense": {"units": 10}}]},
        "data": DATA,
        "training": {"epochs": 2, "batchSize": 64, "optimizer": {"lr": 0.02}},
        "search": {"algorithm": algorithm, "settings": settings or {}},
        "budget": {"trials": 3},
        "trial": {"resources": {"cpu": 1}},
        **fields,
    }


def printed(laptop, *words):
    """Standard output alone."""
    where = {"cwd": laptop.folder, "env": laptop.env, "timeout": 300}
    return run(BIN / "nasop", *words, "--store", laptop.store, **where).stdout


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    recipe = {"epochs": 3, "dropPath": 0.2, "auxiliaryWeight": 0.4, "augment": {"cutout": 2}}
    retrain = {"top": 1, "parameters": {"channels": 8}, "training": recipe}
    with Laptop(tmp_path_factory.mktemp("searched")) as laptop:
        laptop.run(cells("darts", {"learningRate": 0.05}, retrain=retrain))
        yield laptop


together = pytest.mark.xdist_group("workflow")


@together
def test_one_manifest_trains_a_supernet_scores_its_cells_and_retrains_the_best(searched):
    supernet, *scored, final = searched.trials()
    assert [t["stage"] for t in (supernet, scored[0], final)] == ["supernet", "search", "retrain"]
    assert supernet["metrics"]["controller_entropy"] < 6.5  # at first it is 6 ln 3
    assert final["metrics"]["val_accuracy"] > 0.7
    model = nasop.load_model("demo", searched.store)
    assert sum(p.numel() for p in model.parameters()) == final["metrics"]["parameters"]
    assert f"Best trial  {final['number']} " in searched.on_store("best", "demo")
    assert searched.on_store("draw", "demo", "0").startswith("digraph")
    searched.on_store("report", "demo")


@together
def test_sample_draws_from_the_controller_within_its_conditions(searched):
    def sample(*options):
        return json.loads(printed(searched, "sample", "demo", "--controller", "-ojson", *options))

    assert len({each["genotype"] for each in sample("-n100")}) < 100
    assert len({each["genotype"] for each in sample("-n100", "--unique")}) == 100
    assert min(each["logProbability"] for each in sample("--min-probability=0.004")) >= -5.53
    assert sample("--min-probability=1", "--plot=none") == []
    sample("-n2", "--plot=plots")
    assert (searched.folder / "plots/1-cell.dot").read_text().startswith("digraph")


@together
def test_derive_eval_and_train_pass_architectures_on(searched):
    scored = searched.trials()[1:4]
    (searched.folder / "a.yaml").write_text(text := printed(searched, "derive", "demo", "-n3"))
    assert text.startswith("# ---- Arch 0 log_prob: ")
    as_yaml = yaml.safe_load(printed(searched, "derive", "demo", "-n3", "-oyaml"))
    assert as_yaml == [t["config"]["model"]["layers"][0]["nb201"]["genotype"] for t in scored]

    found = json.loads(printed(searched, "eval", "demo", "a.yaml", "--save=own", "-ojson"))
    accuracies = [each["metrics"]["val_accuracy"] for each in found]
    assert accuracies == [trial["metrics"]["val_accuracy"] for trial in scored]
    saved = nasop_trial.load_model(searched.folder / "own/2")
    again = nasop_trial.evaluate(saved, *nasop_trial.validation_split(DATA))
    assert again["accuracy"] == accuracies[2]
    ranked = json.loads(printed(searched, "derive", "demo", "-n3", "--evaluate", "-ojson"))
    assert [each["metrics"]["val_accuracy"] for each in ranked] == sorted(accuracies, reverse=True)

    assert "channels=8" in searched.on_store("train", "demo", "a.yaml", "--epochs=1")


@together
def test_train_resumes_a_finished_trial_for_more_epochs(searched):
    options = "train", "demo", "--resume", "--epochs=4"
    name = yaml.safe_load(printed(searched, *options, "--dry-run"))["metadata"]["name"]
    searched.on_store(*options)
    log = searched.on_store("logs", name, "0")
    assert ("Epoch 3 of 4" in log, "Epoch 4 of 4" in log) == (False, True)


@together
@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("- '|nor_conv_3x3~0|+|none~0|none~1|+|none~0|none~1|none~2|'", "[0]: is not in the space"),
        ("- __import__('os').getcwd()", "expected the form"),
        ("a: b", "expected a list of genotypes"),
        ("- |none~0|+|none~0|none~1|+|none~0|none~1|none~2|", "needs quotes"),
    ],
)
def test_eval_names_what_is_wrong_with_a_file(searched, content, message):
    (searched.folder / "bad.yaml").write_text(content)
    assert message in searched.on_store("eval", "demo", "bad.yaml", status=2)


@together
def test_train_refuses_a_trial_that_it_would_ignore(searched):
    assert "add --weights" in searched.on_store("train", "demo", "a.yaml", "--trial=1", status=2)


@pytest.mark.thorough
def test_a_data_parallel_supernet_is_stopped_resumed_and_then_loaded_in_part(laptop):
    spec = cells("enas", budget={"trials": 1}, trial={"workers": 2})
    spec["training"]["epochs"] = 3
    running = laptop.start(spec)
    running.until(
        lambda: [*laptop.run_folder.glob("trials/0/checkpoints/*/manifest.json")], "a step"
    )
    running.process.send_signal(signal.SIGINT)
    running.finish()
    laptop.run(spec)
    assert [(t["state"], t["step"]) for t in laptop.trials()] == [
        ("Succeeded", 3),
        ("Succeeded", 1),
    ]

    load = {"name": "demo", "run": "1", "parts": ["controller"]}
    output = laptop.run(cells("darts", run="2", load=load), status=1)
    assert "the controller cannot be loaded: it is that of enas" in output
    assert 'no experiment "typo"' in laptop.run(spec | {"run": "3", "load": {"name": "typo"}}, 2)


@pytest.mark.thorough
def test_a_population_inherits_is_exported_and_seeds_another_search(laptop):
    spec = cells("evolution", {"population": 2, "inherit": True}, budget={"trials": 3})
    spec["training"] |= {"epochs": 1, "maxSteps": 2, "optimizer": {"lr": 0}}
    laptop.run(spec)
    [parent] = laptop.trials()[2]["parents"]
    stems = [
        nasop.load_model("demo", laptop.store, trial=n).network.layers[0].weight for n in range(3)
    ]
    assert [torch.equal(stem, stems[2]) for stem in stems[:2]] == [parent == 0, parent == 1]

    folder, export = laptop.folder / "pop", ("population", "export", "demo", "pop")
    assert "Wrote 3 records" in laptop.on_store(*export)
    for edit in "ab":
        (folder / "1.yaml").write_text(edit)
        assert "Wrote 1 record " in laptop.on_store(*export)
    backups = {file.name: file.read_text() for file in (folder / "overwrite_backup").iterdir()}
    assert backups == {"1.yaml.1": "a", "1.yaml.2": "b"}
    assert "same index" in laptop.nasop("population", "seed", "pop", "pop", status=2)

    (laptop.folder / "next.yaml").write_text(
        laptop.nasop("population", "seed", "pop", "--name=next")
    )
    laptop.on_store("run", "next.yaml")
    old, new = ([t["config"] for t in laptop.trials(name=name)] for name in ("demo", "next"))
    assert not any(config in old for config in new)
    assert "from default/demo/1/trials/" in laptop.on_store("logs", "next", "0")
