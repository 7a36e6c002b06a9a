"""However the built-in trainer is interrupted, it ends with the same weights."""

import gzip
import importlib.resources
import os
import signal
from pathlib import Path

import pytest

from tests.local.laptop import Laptop, digits, wait_until_gone

# Loaded into the worker, it holds the first attempt in the middle of its third checkpoint.
HOLD = """
import os, time
from nasop.store.folder import FolderStore

put = FolderStore.put
def held_put(store, key, data):
    if key.endswith("001-000003/manifest.json"):
        with open("part", "w") as file:
            file.write(str(os.getpid()))
        os.rename("part", "pid-0")
        while not os.path.exists("go"):
            time.sleep(0.02)
    put(store, key, data)
FolderStore.put = held_put
"""


def final_weights(laptop):
    [trial] = laptop.trials()
    assert (trial["state"], trial["step"]) == ("Succeeded", 6)
    return (Path(trial["checkpoint"]) / "model.safetensors").read_bytes()


def second_log(laptop):
    return (laptop.run_folder / "trials/0/attempt-2.log").read_text()


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory):
    with Laptop(tmp_path_factory.mktemp("uninterrupted")) as laptop:
        laptop.run(digits())
        return final_weights(laptop)


def start_held(laptop):
    (laptop.folder / "sitecustomize.py").write_text(HOLD)
    spec = digits()
    spec["trial"]["env"] = [{"name": "PYTHONPATH", "value": str(laptop.folder)}]
    running = laptop.start(spec)
    return spec, running, *laptop.pids(running, 1)


def press_ctrl_c(laptop):
    spec, running, _ = start_held(laptop)
    os.killpg(running.process.pid, signal.SIGINT)
    running.says("Stopping for Ctrl-C")
    laptop.allow()
    running.finish()
    assert laptop.states() == ["Paused"]
    return spec


def test_after_ctrl_c(laptop, uninterrupted):
    laptop.run(press_ctrl_c(laptop))
    assert "Resuming from trials/0/checkpoints/001-" in second_log(laptop)
    assert final_weights(laptop) == uninterrupted


@pytest.mark.thorough
def test_after_the_newest_checkpoint_is_damaged(laptop, uninterrupted):
    spec = press_ctrl_c(laptop)
    newest = max(laptop.run_folder.glob("trials/0/checkpoints/*/model.safetensors"))
    newest.write_bytes(newest.read_bytes()[:-4] + b"oops")
    laptop.run(spec)
    assert "Skipping a damaged checkpoint" in second_log(laptop)
    assert "Resuming from" in second_log(laptop)
    assert final_weights(laptop) == uninterrupted


def test_after_a_worker_is_killed_in_mid_upload(laptop, uninterrupted):
    _, running, worker = start_held(laptop)
    partial = laptop.run_folder / "trials/0/checkpoints/001-000003"
    assert (partial / "model.safetensors").exists()
    os.kill(worker, signal.SIGKILL)
    running.finish()
    assert "Resuming from trials/0/checkpoints/001-000002" in second_log(laptop)
    assert final_weights(laptop) == uninterrupted
    assert not partial.exists()


@pytest.mark.thorough
def test_after_nasop_run_is_killed(laptop, uninterrupted):
    spec, running, worker = start_held(laptop)
    running.process.kill()
    laptop.allow()
    wait_until_gone(worker)
    laptop.run(spec)
    assert final_weights(laptop) == uninterrupted


@pytest.mark.thorough
def test_a_changed_dataset_is_refused_until_it_is_put_back(laptop):
    original = (importlib.resources.files("sklearn.datasets.data") / "digits.csv.gz").read_bytes()
    file = laptop.folder / "digits.csv.gz"
    file.write_bytes(original)
    spec = digits(data={"name": "digits", "path": str(laptop.folder)}, budget={"trials": 1})
    spec["training"] = {"epochs": 1, "batchSize": {"choice": [64, 128]}}
    laptop.run(spec)

    spec["budget"]["trials"] = 2
    file.write_bytes(gzip.compress(b"7" + gzip.decompress(original)[1:]))
    assert "spec.data: the dataset's contents differ" in laptop.run(spec, status=2)
    file.write_bytes(original)
    laptop.run(spec)
    assert laptop.states() == ["Succeeded"] * 2
