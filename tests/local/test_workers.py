"""Warm workers, packs, auxiliary tasks and ranks, with the real trainer."""

import json
import os
import random
import signal
from pathlib import Path

import pytest

from tests.local.laptop import digits

NETS = """
import os, signal, time
from torch import nn

seen = []

def make(deed, input_shape, outputs):
    print(f"{deed} in {os.getpid()} after {seen}")
    seen.append(deed)
    if deed == "segfault":
        os.kill(os.getpid(), signal.SIGSEGV)
    if deed == "leak":
        os.leaked = b"x" * (300 << 20)
    return nn.Sequential(nn.Flatten(), nn.Linear(64, outputs))
"""

# Loaded into every rank. Once, it holds the first at its third checkpoint.
HOLD = """
import os, time
from pathlib import Path
from nasop.store.folder import FolderStore

if os.environ.get("NASOP_LOCAL_RANK"):
    Path("pid-0").write_text(str(os.getpid()))
put = FolderStore.put
def held_put(store, key, data):
    if store.url.endswith("001-000003"):
        Path("held").touch()
        while not os.path.exists("go"):
            time.sleep(0.02)
    put(store, key, data)
FolderStore.put = held_put
"""


def deeds(laptop, names, parallel=1, **trial):
    """A trial for each, in this order."""
    (laptop.folder / "nets.py").write_text(NETS)
    return digits(
        parameters={"deed": {"choice": names}},
        model={"factory": "nets:make", "args": {"deed": {"param": "deed"}}},
        training={"epochs": 1},
        search={"algorithm": "random", "initial": [{"deed": name} for name in names]},
        budget={"trials": len(names), "parallel": parallel},
        trial={"resources": {"cpu": 1}, **trial},
    )


def told(trial):
    """What the factory printed into the trial's log, as words."""
    lines = Path(trial["log"]).read_text().splitlines()
    return [line.split(" ", 4) for line in lines if " after [" in line]


def test_a_warm_worker_serves_trials_until_one_leaks(laptop):
    names = ["first", "leak", "second"]
    laptop.run(deeds(laptop, names))
    trials = laptop.trials()
    assert {(trial["state"], trial["attempts"]) for trial in trials} == {("Succeeded", 1)}

    lines = [line for trial in trials for line in told(trial)]
    assert [(line[0], line[4]) for line in lines] == [(name, "[]") for name in names]
    pids = [line[2] for line in lines]
    assert [pids.index(pid) for pid in pids] == [0, 0, 2]


def test_of_a_pack_that_is_killed_only_the_guilty_member_fails(laptop):
    laptop.run(deeds(laptop, ["segfault", "first", "second"], parallel=3, pack=3))
    trials = laptop.trials()
    found = [(trial["state"], trial["attempts"]) for trial in trials]
    assert found == [("Failed", 2), ("Succeeded", 2), ("Succeeded", 2)]
    assert "SIGSEGV" in trials[0]["message"]


def write_table(path, rows):
    rng = random.Random(rows)
    points = [(rng.random(), rng.random()) for _ in range(rows)]
    path.write_text("a,b,price\n" + "".join(f"{a},{b},{1000 * a - 500 * b}\n" for a, b in points))


@pytest.mark.thorough
def test_a_table_is_inspected_first_and_its_test_file_scored_last(laptop):
    train, test = laptop.folder / "train.csv", laptop.folder / "test.csv"
    hidden = [{"dense": {"units": {"choice": [8, 16, 512]}}}, {"activation": "relu"}]
    spec = digits(
        objectives=[{"metric": "val_mae", "direction": "minimize"}],
        constraints=[{"metric": "parameters", "max": 100}],
        model={"layers": [*hidden, {"dense": {"units": 1}}]},
        data={"path": str(train), "target": "price", "test": str(test)},
        training={"epochs": 8, "batchSize": 16, "optimizer": {"name": "Adam", "lr": 0.02}},
    )
    write_table(test, 50)
    write_table(train, 200)
    train.write_text(train.read_text() + "0.5,0.5,1,2\n")
    output = " ".join(laptop.run(spec, status=2).split())
    assert "train.csv" in output
    assert "202" in output.replace(str(laptop.folder), "")

    write_table(train, 200)
    laptop.run(spec)
    trials = laptop.trials()
    assert sorted(trial["metrics"]["parameters"] for trial in trials) == [33, 65]
    best = json.loads(laptop.on_store("best", "demo", "-o", "json"))
    assert [trial["number"] for trial in trials if trial["testMetrics"]] == [best["number"]]
    assert 0.1 < best["testMetrics"]["test_mae"] < 50  # in the target's units


@pytest.mark.thorough
def test_two_ranks_train_like_one_though_one_of_them_is_killed(laptop):
    layers = [{"flatten": {}}, {"dense": {"units": 16}}, {"dense": {"units": 10}}]
    spec = digits(model={"layers": layers})
    laptop.run(spec | {"run": "alone"})
    [alone] = laptop.trials()

    (laptop.folder / "sitecustomize.py").write_text(HOLD)
    spec["trial"] |= {"workers": 2, "env": [{"name": "PYTHONPATH", "value": str(laptop.folder)}]}
    running = laptop.start(spec)
    laptop.marked(running, "held")
    os.kill(*laptop.pids(running, 1), signal.SIGKILL)
    laptop.allow()
    running.finish()
    [shared] = laptop.trials()
    assert (shared["state"], shared["attempts"], shared["step"]) == ("Succeeded", 2, 6)
    assert "Resuming from trials/0/checkpoints/001-000003" in Path(shared["log"]).read_text()
    assert shared["metrics"] == pytest.approx(alone["metrics"], rel=1e-3)


def test_a_trial_that_requires_a_gpu_fails_without_one(laptop):
    laptop.env["CUDA_VISIBLE_DEVICES"] = ""
    trial = {"resources": {"gpu": 1}, "requireGpu": True}
    laptop.run(digits(trial=trial, budget={"trials": 1}), status=1)
    [failed] = laptop.trials()
    assert (failed["cause"], "cannot use CUDA" in failed["message"]) == ("Crashed", True)
