"""The runs that the release wrote open whole."""

import json
import os
import shutil
from pathlib import Path

import pytest

import nasop
import nasop_trial
from tests.release import runs
from tests.release.pinned import cut_to, printed

NAMES = ["finished", "builtin", "program", "sdk", "pbt"]


def contents(folder):
    def describe(path):
        if path.is_symlink():
            return path.readlink()
        return "folder" if path.is_dir() else (path.read_bytes(), os.access(path, os.X_OK))

    return {path.relative_to(folder): describe(path) for path in folder.rglob("*")}


def read(laptop, *words):
    return json.loads(laptop.on_store(*words, "-o", "json"))


@pytest.mark.parametrize("name", NAMES)
def test_its_trials_logs_and_checkpoint_are_as_the_release_gave_them(laptop, name):
    then = printed(laptop.folder, name)
    for command in "trials", "best":
        assert cut_to(read(laptop, command, name), then[command]) == then[command]
    assert laptop.on_store("logs", name, 0) == then["trial log"]
    laptop.on_store("checkpoint", name, "--to", "now")
    assert contents(laptop.folder / "now") == contents(laptop.folder / "downloads" / name) != {}


@pytest.mark.parametrize("snapshots", ["with", "without"])
def test_each_status_is_as_the_release_gave_it(laptop, snapshots):
    folders = list(Path(laptop.store).glob("*/*/*/snapshots"))
    assert folders
    for folder in folders if snapshots == "without" else ():
        shutil.rmtree(folder)
    now = {run["name"]: run for run in read(laptop, "list")}
    then = {name: printed(laptop.folder, name)["status"] for name in NAMES}
    assert cut_to(now, then) == then


@pytest.mark.parametrize("name", ["finished", "pbt"])
def test_it_has_a_front_a_log_and_a_report(laptop, name):
    then = printed(laptop.folder, name)
    assert cut_to(read(laptop, "front", name), then["front"]) == then["front"]
    assert laptop.on_store("logs", name) == then["search log"]
    laptop.on_store("report", name)
    assert then["best"]["tag"] in (laptop.folder / f"{name}.html").read_text()


@pytest.mark.parametrize("name", ["finished", "builtin"])
def test_its_best_model_loads_in_every_way_and_scores_as_it_did(laptop, name):
    best = printed(laptop.folder, name)["best"]
    split = nasop_trial.validation_split(runs.finished()["data"])
    for model in (
        nasop.load_model(name, store=laptop.store),
        nasop_trial.load_model(best["checkpoint"]),
        nasop_trial.load_model(laptop.folder / "downloads" / name),
    ):
        loss = nasop_trial.evaluate(model, *split)["loss"]
        assert loss == pytest.approx(best["metrics"]["val_loss"], rel=1e-4)


def test_running_a_finished_run_again_changes_no_trial(laptop):
    runs.with_test_set(runs.finished(), laptop.folder)
    assert "Succeeded" in laptop.on_store("run", "manifests/finished.yaml")
    then = printed(laptop.folder, "finished")["trials"]
    assert cut_to(read(laptop, "trials", "finished"), then) == then


def test_a_new_run_takes_its_results_its_weights_and_its_latency_table(laptop):
    old, spec = printed(laptop.folder, "finished"), runs.finished()
    spec["hardware"] |= {"table": {"name": "finished"}, "finalists": 0}
    spec["search"] = {"warmStart": [{"name": "finished"}], "initial": [old["best"]["decisions"]]}
    # It learns next to nothing, so its score is that of the weights that it was given.
    spec["training"] |= {"epochs": 1, "optimizer": {"name": "SGD", "lr": 1e-12}}
    laptop.run(spec | {"load": {"name": "finished"}, "budget": {"trials": 1}})

    [trial] = read(laptop, "trials", "demo")
    for metric in "val_loss", "latency":
        assert trial["metrics"][metric] == pytest.approx(old["best"]["metrics"][metric], rel=1e-3)
    [status] = [run["status"] for run in read(laptop, "list") if run["name"] == "demo"]
    assert status["warmStart"]["used"] == len(old["trials"])


def test_its_runs_can_be_trimmed_and_still_give_their_best(laptop):
    assert "Freed" in laptop.on_store("runs", "trim", "--older-than", "0s", "--yes")
    kept = [trial for trial in read(laptop, "trials", "finished") if trial["checkpoint"]]
    assert 0 < len(kept) < len(printed(laptop.folder, "finished")["trials"])
    for trial in kept:
        nasop_trial.load_model(trial["checkpoint"])
    for name in NAMES:
        then = printed(laptop.folder, name)["best"]
        assert cut_to(read(laptop, "best", name), then) == then
