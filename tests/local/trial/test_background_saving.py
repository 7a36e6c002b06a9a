"""Saving while training goes on, as it does on a GPU."""

import threading

import pytest

from nasop.protocol import EXIT_INTERRUPTED
from nasop.store import layout
from nasop.store.checkpoints import CheckpointWriter
from nasop_trial.trainer import loop
from nasop_trial.trainer.learner import Learner
from nasop_trial.worker import attempt
from tests.local.trial.rig import CONTINUE, PAUSE, STOP, steps, task


@pytest.fixture
def expected(alone, monkeypatch):
    """The outcome of three epochs without any overlap, which it then turns on."""
    outcome = alone(task(epochs=3))
    monkeypatch.setattr(loop, "overlaps_saving", lambda device: True)
    return outcome


@pytest.fixture
def slow_upload(expected, monkeypatch):
    """None ends before the second epoch has been trained on."""
    trained, train, save = threading.Event(), Learner.train, CheckpointWriter.save

    def train_and_tell(learner, chunk):
        train(learner, chunk)
        if learner.epoch and learner.is_through_epoch:
            trained.set()

    def save_late(*arguments):
        assert trained.wait(60)
        save(*arguments)

    monkeypatch.setattr(Learner, "train", train_and_tell)
    monkeypatch.setattr(CheckpointWriter, "save", save_late)


def test_training_goes_on_during_an_upload_and_changes_nothing_in_it(rig, expected, slow_upload):
    assert rig.run(task(epochs=3)) == 0
    assert rig.outcome(3) == expected
    assert rig.run(task(epochs=3, attempt=2, checkpoints=[rig.updates[0].checkpoint])) == 0
    assert rig.outcome(3)[2] == expected[2]


def test_no_step_follows_a_late_stop(rig, slow_upload):
    rig.on_report = lambda report: STOP if steps(report) else CONTINUE
    assert rig.run(task(epochs=3)) == 0
    assert ([update.step for update in rig.updates], rig.ending.result) == ([1], "interrupted")


def test_a_late_pause_keeps_the_work_done_meanwhile(rig, expected, slow_upload):
    rig.on_report = lambda report: PAUSE if steps(report) else CONTINUE
    assert rig.run(task(epochs=3)) == EXIT_INTERRUPTED
    assert [(u.step, bool(u.metrics)) for u in rig.updates] == [(1, True), (1, False)]
    rig.on_report = lambda report: CONTINUE
    assert rig.run(task(epochs=3, attempt=2, checkpoints=[rig.updates[-1].checkpoint])) == 0
    result, history, files = expected
    assert rig.outcome(3) == (result, history[1:], files)


@pytest.mark.parametrize("epochs", [1, 3])
def test_an_upload_that_fails_interrupts_the_trial(rig, expected, monkeypatch, epochs):
    monkeypatch.setattr(attempt, "STORE_PATIENCE", 0)
    rig.store.put(layout.checkpoints_folder(3), b"")  # a file where their folder must go
    assert rig.run(task(epochs=epochs)) == EXIT_INTERRUPTED
    assert not rig.updates
    assert "trials/3/checkpoints" in rig.ending.message
