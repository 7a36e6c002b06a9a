"""The runs that the release stopped go on from its checkpoints, and end as it would end them."""

import json
import shutil
from pathlib import Path

import pytest

import nasop
import nasop_trial
from tests.release import runs
from tests.release.pinned import printed


def resume(laptop, name):
    """The trials before and after."""
    laptop.on_store("run", f"manifests/{name}.yaml")
    then = printed(laptop.folder, name)
    now = json.loads(laptop.on_store("trials", name, "-o", "json"))
    for trial, expected in zip(now, then["resumed"], strict=True):
        for key in "state", "step", "attempts", "parameters", "parents":
            assert trial[key] == expected[key]
        for metric, value in expected["metrics"].items():
            # Another CPU rounds differently, which can tip a borderline image.
            close = pytest.approx(value, abs=0.021 if "accuracy" in metric else 1e-3)
            assert trial["metrics"][metric] == close
    return then["trials"], now


def test_the_built_in_trainer_goes_on_and_keeps_the_scored_checkpoints(laptop):
    run = Path(laptop.store, "default/builtin/1")
    done = [len(runs.steps_of(run, t)) for t in printed(laptop.folder, "builtin")["trials"]]
    assert all(2 <= count < runs.EPOCHS for count in done)
    before, after = resume(laptop, "builtin")
    # One is scored by a checkpoint of the release's, and the other by a new one.
    assert sorted(trial["step"] for trial in after) == [1, runs.EPOCHS]
    split = nasop_trial.validation_split(runs.builtin()["data"])
    for stopped, count, trial in zip(before, done, after, strict=True):
        assert (stopped["state"], trial["state"]) == ("Paused", "Succeeded")
        assert runs.steps_of(run, trial) == runs.resumed_after(count, runs.EPOCHS)
        for model in (
            nasop.load_model("builtin", store=laptop.store, trial=trial["number"]),
            nasop_trial.load_model(trial["checkpoint"]),
        ):
            loss = nasop_trial.evaluate(model, *split)["loss"]
            assert loss == pytest.approx(trial["metrics"]["val_loss"], rel=1e-4)


@pytest.fixture(params=["with its folder", "from the store alone"])
def laptop_either_way(request, laptop):
    folders = list(Path(laptop.store).glob("*/*/*/trials/*/program"))
    assert folders
    for folder in folders if request.param == "from the store alone" else ():
        shutil.rmtree(folder)
    return laptop


@pytest.mark.parametrize(("name", "file"), [("program", "state/step"), ("sdk", "**/first")])
def test_a_program_goes_on(laptop_either_way, name, file):
    laptop = laptop_either_way
    _, trials = resume(laptop, name)
    for trial in trials:
        assert (trial["state"], trial["metrics"]["start"]) == ("Succeeded", 2)
        steps = runs.steps_of(Path(laptop.store, "default", name, "1"), trial)
        assert steps == runs.resumed_after(2, runs.STEPS)
    laptop.on_store("checkpoint", name, 0, "--to", "now")
    [saved] = (laptop.folder / "now").glob(file)
    assert float(saved.read_text()) == trials[0]["metrics"].get("first", runs.STEPS)


def test_a_child_of_pbt_goes_on_from_what_its_parent_left_it(laptop_either_way):
    laptop = laptop_either_way
    assert Path(laptop.store, "default/pbt/1/trials/0/saves/states/heir-2.json").exists()
    _, (parent, _, child) = resume(laptop, "pbt")
    assert (child["state"], child["parents"], child["metrics"]["start"]) == ("Succeeded", [0], 2)
    assert child["metrics"]["first"] == parent["parameters"]["x"] != child["parameters"]["x"]
