"""The manifests that people start from, run as they are."""

import ast
import json
from pathlib import Path

import pytest

from nasop.api.load import load_experiments
from tests.local.callbacks.forks import OFFLINE
from tests.local.laptop import CHECKOUT
from tests.testbed.tools import MANIFESTS

EXAMPLES = CHECKOUT / "examples"


@pytest.mark.parametrize("are_cifar", [False, pytest.param(True, marks=pytest.mark.thorough)])
def test_every_example_is_valid(laptop, are_cifar):
    files = [*EXAMPLES.glob("*.yaml"), *MANIFESTS.glob("*.yaml")]
    files = [file for file in files if file.name.startswith("cifar") == are_cifar]
    assert laptop.nasop("validate", *files).count(" is valid") == len(files) >= 3


def test_the_demo_finds_a_good_network_and_ends_with_its_checkpoint(laptop):
    output = laptop.nasop("run", EXAMPLES / "digits.yaml")
    best = json.loads(laptop.nasop("best", "digits", "--store", "runs", "-o", "json"))
    assert best["metrics"]["val_accuracy"] > 0.95
    network, checkpoint = output.splitlines()[-2:]
    assert network.startswith("Network     flatten > dense(")
    assert checkpoint == f"Checkpoint  {best['checkpoint']}"
    assert (Path(best["checkpoint"]) / "model.safetensors").is_file()


@pytest.mark.parametrize(
    ("folder", "name", "count"),
    [(EXAMPLES, "valley", 16), (MANIFESTS, "cooling", 12)],
)
def test_a_users_own_program_runs(laptop, folder, name, count):
    laptop.on_store("run", folder / "own-program.yaml")
    trials = laptop.trials(name=name)
    assert len(trials) == count
    assert {trial["state"] for trial in trials} <= {"Succeeded", "Pruned"}


@pytest.mark.parametrize(
    ("name", "metric", "low", "high"),
    [
        ("awk", "length", 4, 6.5),
        pytest.param("boosted-trees", "val_accuracy", 0.93, 1, marks=pytest.mark.thorough),
        pytest.param("module", "val_accuracy", 0.9, 1, marks=pytest.mark.thorough),
        pytest.param("pytorch", "val_accuracy", 0.85, 1, marks=pytest.mark.thorough),
        pytest.param("huggingface", "eval_loss", 0, 0.75, marks=pytest.mark.thorough),
        pytest.param("lightning", "val_accuracy", 0.8, 1, marks=pytest.mark.thorough),
        pytest.param("xgboost", "val/logloss", 0, 0.3, marks=pytest.mark.thorough),
        pytest.param("lightgbm", "val/binary_logloss", 0, 0.3, marks=pytest.mark.thorough),
    ],
)
def test_a_script_that_comes_with_its_manifest_runs(laptop, name, metric, low, high):
    laptop.env |= OFFLINE
    laptop.on_store("run", EXAMPLES / f"{name}.yaml")
    assert {trial["state"] for trial in laptop.trials(name=name)} <= {"Succeeded", "Pruned"}
    best = json.loads(laptop.on_store("best", name, "-o", "json"))
    assert low <= best["metrics"][metric] <= high


def test_every_python_script_in_an_example_parses():
    experiments = [found for file in EXAMPLES.glob("*.yaml") for found in load_experiments(file)]
    files = [file for found in experiments for file in found.spec.trial.files.items()]
    assert len([ast.parse(text, name) for name, text in files if name.endswith(".py")]) >= 3


@pytest.mark.thorough
@pytest.mark.usefixtures("fashion_mnist")
def test_the_fashion_mnist_search_runs(laptop):
    laptop.on_store("run", MANIFESTS / "fashion.yaml")
    trials = laptop.trials(name="clothes")
    assert len(trials) == 4
    assert {trial["state"] for trial in trials} <= {"Succeeded", "Pruned"}
    assert max(trial["metrics"]["val_accuracy"] for trial in trials) > 0.84
