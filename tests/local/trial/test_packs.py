"""Several trials in one worker at once."""

from dataclasses import replace

from nasop.protocol import Cause
from nasop_trial.trainer.data_loader import DataLoader
from tests.local.trial.rig import CONTINUE, FOREVER, LAYERS, PAUSE, STOP, USER, steps, task


def hooked(name):
    return {"layers": LAYERS, "hooks": f"{USER}:{name}"}


def test_a_member_ends_as_it_would_alone_whatever_its_neighbours_do(rig, alone):
    pack = [
        task(0, hooked("Vandal")),
        task(1, {"factory": f"{USER}:in_place"}),
        task(2, optimizer={"name": "SGD", "lr": 1e38}),
        task(3, hooked("Broken")),
        task(4, optimizer="adam"),
        task(5),
        task(6, epochs=1),
        task(7, epochs=3, batchSize=100),
        task(8, maxSteps=3),
        task(9, augment={"crop": 1}, precision="bfloat16"),
        task(10, hooked("Mixup")),
        task(11, hooked("Mixup")),
    ]
    rig.run(*pack)
    causes = {trial: ending.cause for trial, ending in rig.endings.items() if ending.cause}
    assert causes == {2: Cause.DIVERGED, 3: Cause.CRASHED, 4: Cause.INVALID}
    for member in pack:
        assert rig.outcome(member.trial) == alone(member), f"trial {member.trial}"


def test_each_member_trains_on_its_own_fold(rig, alone):
    data, work = {"name": "digits", "folds": 4}, task(epochs=1, maxSteps=2)
    rig.run(*(replace(work, trial=fold, repeat=fold) for fold in (0, 3)), data=data)
    assert "450 are held out" in rig.log
    assert "449 are held out" in rig.log
    assert rig.outcome(3) == alone(replace(work, repeat=3), data=data)


def test_members_at_the_same_cursor_share_its_batches(rig, monkeypatch):
    cursors, chunk = [], DataLoader.chunk
    monkeypatch.setattr(
        DataLoader, "chunk", lambda loader, at: cursors.append(at) or chunk(loader, at)
    )
    assert rig.run(task(0), task(1, {"factory": f"{USER}:mlp"}), task(2, epochs=3)) == 0
    assert len(cursors) == len(set(cursors))
    assert {cursor.epoch for cursor in cursors} == {0, 1, 2}
    assert len({cursor.sampling for cursor in cursors}) == 1


def test_each_member_has_its_own_responses_and_checkpoints(rig, alone):
    responses = {0: STOP, 1: PAUSE, 2: CONTINUE}
    rig.on_report = lambda report: responses[report.trial] if steps(report) else CONTINUE
    rig.run(task(0, epochs=FOREVER), task(1), task(2))
    assert [len(rig.updates_of(trial)) for trial in responses] == [1, 1, 2]
    assert [rig.endings[trial].result for trial in responses] == ["interrupted"] * 2 + ["completed"]

    rig.on_report = lambda report: CONTINUE
    assert rig.run(task(1, attempt=2, checkpoints=[rig.updates_of(1)[0].checkpoint]), task(4)) == 0
    result, history, files = alone(task(1))
    assert rig.outcome(1) == (result, history[1:], files)
