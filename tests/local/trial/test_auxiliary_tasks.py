"""Assignments that train nothing."""

import numpy as np
import pytest
import torch
from sklearn.metrics import average_precision_score

import nasop_trial
from tests.local.trial.rig import USER, task
from tests.unit.trial.user import mlp


@pytest.fixture
def table(tmp_path):
    """The `data` of a regression, whose test set is 1000 dearer than its training set."""
    for name, markup in [("train", 0), ("test", 1000)]:
        rows = "".join(f"{size},{markup + 50.5 * size}\n" for size in range(100))
        (tmp_path / f"{name}.csv").write_text(f"size,price\n{rows}")
    files = {"path": str(tmp_path / "train.csv"), "test": str(tmp_path / "test.csv")}
    return {**files, "target": "price"}


def test_inspect_tells_the_shape_and_the_task(rig, table):
    assert rig.run(kind="inspect", data=table) == 0
    expected = {"shape": [1], "outputs": 1, "task": "regression", "has_test": True, "vocabulary": 0}
    assert (rig.task_result.result, rig.reports) == (expected | {"embeddings": []}, [])


def test_evaluate_scores_a_checkpoint_on_the_test_set(rig, table):
    work = {"model": {"factory": f"{USER}:mlp"}, "validationLoss": "mae"}
    assert rig.run(task(**work), data=table) == 0
    saved = rig.updates[-1]
    assert not any("test" in name for name in saved.metrics)
    assert rig.run(task(**work, checkpoints=[saved.checkpoint]), kind="evaluate", data=table) == 0

    sizes = torch.arange(100.0)[:, None]
    model = nasop_trial.load_model(rig.store, saved.checkpoint, mlp)
    errors = (model(sizes) - (1000 + 50.5 * sizes)).detach().numpy()
    mae, rmse = np.abs(errors).mean(), np.sqrt(np.square(errors).mean())
    expected = {"test_loss": mae, "test_mae": mae, "test_rmse": rmse}
    assert rig.task_result.result == pytest.approx(expected, rel=1e-4)


def test_the_test_set_has_the_positive_class_of_the_training_set(rig, tmp_path):
    sizes, labels = np.arange(100.0)[:, None], np.array(["a"] * 30 + ["b"] * 70)
    np.savez(tmp_path / "all.npz", x=sizes, y=labels, x_test=sizes[:40], y_test=labels[:40])
    fields = {"data": {"path": str(tmp_path / "all.npz"), "stratify": True}, "class_metrics": True}
    work = {"model": {"factory": f"{USER}:mlp"}}
    assert rig.run(task(**work), **fields) == 0
    assert 'The positive class is "a".' in rig.log
    saved = rig.updates[-1].checkpoint
    assert rig.run(task(**work, checkpoints=[saved]), kind="evaluate", **fields) == 0

    logits = nasop_trial.load_model(rig.store, saved, mlp)(torch.arange(40.0)[:, None]).detach()
    expected = average_precision_score(labels[:40] == "a", logits.softmax(1)[:, 0])
    assert rig.task_result.result["test_average_precision"] == pytest.approx(expected)


def test_without_a_test_set_there_is_no_score(rig):
    assert rig.run(task(checkpoints=["unread"]), kind="evaluate") == 0
    assert (rig.task_result.result, rig.task_result.problem) == ({}, "")


@pytest.mark.parametrize(
    ("kind", "changes", "words"),
    [("inspect", {"target": "cost"}, "cost"), ("evaluate", {}, "is missing")],
)
def test_an_auxiliary_task_that_fails_tells_why(rig, table, kind, changes, words):
    assert rig.run(task(checkpoints=["gone"]), kind=kind, data=table | changes) == 0
    assert rig.task_result.result == {}
    assert words in rig.task_result.problem
