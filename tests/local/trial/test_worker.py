"""The worker with an engine and a store that both work."""

import contextlib
import re
import subprocess
import sys

import pytest

import nasop_trial
from nasop.api.training import TRAINER_METRICS
from nasop.protocol import EXIT_INTERRUPTED, Cause, Ending
from nasop.store import layout
from nasop.store.checkpoints import list_checkpoints
from nasop_trial.trainer.learner import Learner
from tests.checkpoints import damage, load_checkpoint
from tests.local.trial.rig import CONTINUE, FOREVER, PAUSE, STOP, USER, Rig, steps, task, until

COMPLETED, INTERRUPTED = Ending(result="completed"), Ending(result="interrupted")


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """Two epochs without any interruption."""
    with contextlib.closing(Rig(tmp_path_factory.mktemp("whole"))) as rig:
        env = {"NASOP_INSTANCE": "pod-1", "PYTHONPROFILEIMPORTTIME": "1"}
        assert rig.run(env=env) == 0
        yield rig


def assert_ends_as(rig, whole):
    last, expected = rig.updates[-1], whole.updates[-1]
    assert rig.ending == COMPLETED
    assert (last.step, last.metrics) == (expected.step, expected.metrics)
    files = load_checkpoint(rig.store, last.checkpoint)
    assert files == load_checkpoint(whole.store, expected.checkpoint)


def copy_checkpoints(whole, rig):
    for key in whole.store.keys("trials"):
        rig.store.put(key, whole.store.get(key))
    return [update.checkpoint for update in reversed(whole.updates)]


def test_each_epoch_is_a_step_with_a_checkpoint(whole):
    folders = [layout.checkpoint_folder(3, 1, sequence) for sequence in (1, 2)]
    assert [(u.step, u.checkpoint) for u in whole.updates] == list(enumerate(folders, 1))
    assert all(tuple(u.metrics) == TRAINER_METRICS["classification"] for u in whole.updates)
    assert list_checkpoints(whole.store, 3) == folders
    assert all("/checkpoints/" in key for key in whole.store.keys(""))
    assert whole.ending == COMPLETED
    assert whole.claims[0].instance == "pod-1"


def test_the_digest_comes_before_the_first_step(whole):
    first = next(report for report in whole.reports if report.dataset or report.updates)
    assert first.dataset.startswith("sha256:")
    assert not first.updates
    assert whole.reports[-1].progress > first.progress


def test_slow_libraries_that_it_does_not_need_are_not_imported(whole):
    imported = {line.rpartition("|")[2].strip() for line in whole.log.splitlines()}
    assert "torch" in imported
    assert not imported & {"torch._dynamo", "sklearn", "boto3"}


def test_the_worker_itself_needs_no_torch():
    code = "import sys, nasop_trial.worker.main; print({'torch', 'numpy'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_loaded_model_gets_its_reported_accuracy_again(rig, fashion_mnist):
    data = {"name": "FashionMNIST", "path": str(fashion_mnist)}
    hidden = [{"flatten": {}}, {"dense": {"units": 128}}, {"activation": "relu"}]
    assert rig.run(task(model={"layers": [*hidden, {"dense": {"units": 10}}]}), data=data) == 0
    last = rig.updates[-1]
    model = nasop_trial.load_model(rig.store, last.checkpoint)
    scores = nasop_trial.evaluate(model, *nasop_trial.validation_split(data))
    assert not model.training
    # Other batches and threads than the worker had may round otherwise.
    assert scores["accuracy"] == pytest.approx(last.metrics["val_accuracy"], abs=5e-4)
    assert scores["accuracy"] > 0.84


def test_a_trial_paused_within_an_epoch_ends_as_if_it_never_was(rig, whole):
    rig.on_report = lambda report: PAUSE if report.updates else CONTINUE
    assert rig.run(checkpoint_interval=0) == EXIT_INTERRUPTED
    assert rig.ending == INTERRUPTED
    assert [(u.step, u.metrics) for u in rig.updates] == [(0, {})]

    rig.on_report = lambda report: CONTINUE
    assert rig.run(task(attempt=2, checkpoints=[rig.updates[-1].checkpoint])) == 0
    assert rig.updates[0].metrics == whole.updates[0].metrics
    assert_ends_as(rig, whole)


def test_sigterm_saves_the_work_within_an_epoch(rig, whole, monkeypatch):
    def train_and_terminate(learner, chunk, train=Learner.train):
        train(learner, chunk)
        until(lambda: rig.worker).terminate()

    with monkeypatch.context() as patch:
        patch.setattr(Learner, "train", train_and_terminate)
        assert rig.run() == EXIT_INTERRUPTED
    assert rig.ending == INTERRUPTED
    [update] = rig.updates
    assert not update.metrics
    assert rig.run(task(attempt=2, checkpoints=[update.checkpoint])) == 0
    assert_ends_as(rig, whole)


def test_a_damaged_newest_checkpoint_falls_back_to_the_one_before(rig, whole):
    folders = copy_checkpoints(whole, rig)
    damage(rig.store, folders[0], "model.safetensors")
    assert rig.run(task(attempt=2, checkpoints=folders)) == 0
    assert [update.step for update in rig.updates] == [2]
    assert "Skipping a damaged checkpoint" in rig.log
    assert_ends_as(rig, whole)


def test_with_no_whole_checkpoint_it_starts_from_scratch(rig, whole):
    assert rig.run(task(attempt=2, checkpoints=[whole.updates[0].checkpoint])) == 0
    assert "from scratch" in rig.log
    assert_ends_as(rig, whole)


def test_a_checkpoint_that_is_already_at_the_end_completes(rig, whole):
    assert rig.run(task(attempt=2, checkpoints=copy_checkpoints(whole, rig))) == 0
    assert (rig.updates, rig.ending) == ([], COMPLETED)


def test_reaching_the_step_limit_completes_whatever_the_response(rig):
    rig.on_report = lambda report: PAUSE if 2 in steps(report) else CONTINUE
    assert rig.run(task(epochs=FOREVER, step_limit=2)) == 0
    assert (len(rig.updates), rig.ending) == (2, COMPLETED)


@pytest.mark.parametrize(("response", "status"), [(PAUSE, EXIT_INTERRUPTED), (STOP, 0)])
def test_the_response_to_a_step_is_obeyed_at_once(rig, response, status):
    rig.on_report = lambda r: STOP if r.ending else response if steps(r) else CONTINUE
    assert rig.run(task(epochs=FOREVER)) == status
    assert (len(rig.updates), rig.ending) == (1, INTERRUPTED)


def test_data_that_the_engine_will_not_have_is_not_trained_on(rig):
    rig.on_report = lambda report: STOP if report.dataset else CONTINUE
    assert rig.run() == 0
    assert (list_checkpoints(rig.store, 3), rig.ending) == ([], INTERRUPTED)


@pytest.mark.parametrize(
    ("work", "fields", "cause", "words"),
    [
        (task(optimizer={"name": "SGD", "lr": 1e38}), {}, Cause.DIVERGED, "in epoch 1"),
        (task(optimizer="adam"), {}, Cause.INVALID, 'did you mean "Adam"'),
        (task(), {"data": {"name": "MNIST", "path": "/no/such"}}, Cause.INVALID, "/no/such"),
        (task(), {"kind": "dance"}, Cause.INVALID, '"dance"'),
        (task(model={"factory": "sys:exit"}), {}, Cause.CRASHED, "SystemExit"),
        (
            task(model={"factory": f"{USER}:mlp", "hooks": f"{USER}:Broken"}),
            {},
            Cause.CRASHED,
            "KeyError: 'oops'",
        ),
    ],
)
def test_a_failure_names_its_cause_and_reports_no_step(rig, work, fields, cause, words):
    assert rig.run(work, **fields) == 1
    assert (rig.updates, rig.ending.result, rig.ending.cause) == ([], "failed", cause)
    assert words in rig.ending.message
    assert "Traceback" in rig.log


def test_a_gpu_that_torch_cannot_find_is_told(rig):
    assert rig.run(gpus=1) == 0
    assert re.search(
        r"train on the CPU\. PyTorch \S+ cannot use CUDA: \w", rig.accepted[-1].warning
    )


def test_a_trial_that_requires_its_gpu_fails_with_torchs_reason(rig):
    assert rig.run(gpus=1, requires_gpu=True) == 1
    assert (rig.updates, rig.ending.result) == ([], "failed")
    assert re.search("not compiled with CUDA|driver|No CUDA GPUs", rig.ending.message)


def test_two_ranks_train_as_one_process_does_and_only_the_first_saves(rig, alone):
    layers = [{"flatten": {}}, {"dense": {"units": 10}}]
    training = {"optimizer": {"name": "SGD", "lr": 0.1}, "classWeights": {"3": 5}}
    work = task(model={"layers": layers}, batchSize=101, **training)
    fields = {"class_metrics": True, "data": {"name": "digits", "validation": 181}}  # uneven shards
    _, expected, _ = alone(work, **fields)
    assert "val_roc_auc" in expected[0][1]
    assert rig.run(work, ranks=2, env={}, **fields) == 0
    assert [u.metrics for u in rig.updates] == [pytest.approx(m, rel=1e-4) for _, m in expected]
    assert sorted(claim.follows for claim in rig.claims) == [False, True]
    assert len(list_checkpoints(rig.store, 3)) == 2
