"""The release's worker and SDK, as in a user's own image, under today's engine."""

import json
import shutil
from pathlib import Path

import pytest

import nasop
import nasop_trial
from tests.release import runs


def stop_and_resume(laptop, spec, code):
    [imported] = runs.stop_midway(laptop, spec)
    assert Path(imported).is_relative_to(code)
    laptop.run(spec)
    [trial] = json.loads(laptop.on_store("trials", "demo", "-o", "json"))
    assert (trial["state"], trial["attempts"]) == ("Succeeded", 2)
    return trial, runs.steps_of(laptop.run_folder, trial)


def test_its_worker_trains_stops_resumes_and_scores_the_test_set(laptop, released_code):
    spec = runs.with_test_set(runs.builtin(trials=1), laptop.folder) | {"parameters": {"sign": 1}}
    spec["trial"]["env"].append({"name": "PYTHONPATH", "value": str(released_code)})
    trial, steps = stop_and_resume(laptop, spec, released_code)
    # It trains on slowly until the stop reaches it.
    assert steps in [runs.resumed_after(step, runs.EPOCHS) for step in range(2, runs.EPOCHS)]
    assert trial["testMetrics"]["test_loss"] > 0
    model = nasop.load_model("demo", store=laptop.store)
    scores = nasop_trial.evaluate(model, *nasop_trial.validation_split(runs.builtin()["data"]))
    assert scores["loss"] == pytest.approx(trial["metrics"]["val_loss"], rel=1e-4)


def test_a_script_with_its_sdk_reports_saves_and_resumes(laptop, released_code):
    code = laptop.folder / "installed"
    shutil.copytree(released_code / "nasop_sdk", code / "nasop_sdk")
    laptop.env["SDK_FOLDER"] = str(code)
    trial, steps = stop_and_resume(laptop, runs.sdk(), code)
    assert steps == runs.resumed_after(2, runs.STEPS)
    x = trial["parameters"]["x"]
    assert trial["metrics"] == {"step": runs.STEPS, "loss": x / runs.STEPS, "start": 2, "first": x}
