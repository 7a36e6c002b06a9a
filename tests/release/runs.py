"""The experiments of the fixtures, and how to stop one midway.

While the file `hold` exists, a trial marks `held-<number>` at a fixed point and gets no further.
"""

import json
import os
import signal

import numpy as np

EPOCHS, STEPS = 12, 4

# It slows down and does not block, as the trainer looks for a stop only between batches.
HOOKS = """
import os, sys, time
from pathlib import Path
from torch.nn.functional import cross_entropy

class Brake:
    batches = 0

    def before_model(self, inputs, targets):
        self.batches += 1
        if self.batches > 250 and os.path.exists("hold"):  # in the third epoch
            if not (mark := Path(f"held-{os.getpid()}")).exists():
                Path(f"part-{os.getpid()}").write_text(sys.modules["nasop_trial"].__file__)
                os.rename(f"part-{os.getpid()}", mark)
            time.sleep(0.1)

    def after_model(self, inputs, targets, outputs):
        return int(os.environ["SIGN"]) * cross_entropy(outputs, targets)
"""

PROGRAM = f"""
import os, sys, time
from pathlib import Path

folder, x = Path(sys.argv[1]), float(sys.argv[2])
state = folder / "state/step"
if start := int(state.read_text()) if state.exists() else 0:
    assert (folder / "latest").readlink() == Path("state/step")
    assert os.access(folder / "tool", os.X_OK) and (folder / "empty").is_dir()
else:
    state.parent.mkdir()
    (folder / "empty").mkdir()
    (folder / "latest").symlink_to("state/step")
    (folder / "tool").touch(0o755)
for step in range(start + 1, {STEPS} + 1):
    (folder / "step.tmp").write_text(str(step))
    (folder / "step.tmp").rename(state)
    print(f"step={{step}} loss={{x / step}} start={{start}}", flush=True)
    while step == 2 and os.path.exists("hold"):
        Path(f"held-{{os.getpid()}}").touch()
        time.sleep(0.1)
"""

_SDK_PRELUDE = """
import os, sys, time
from pathlib import Path
sys.path[:0] = filter(None, [os.environ.get("SDK_FOLDER")])
import nasop_sdk

trial = nasop_sdk.Trial(x=1.0)
start = trial.step
first = float((trial.restored / "first").read_text()) if trial.restored else trial.params["x"]

def report(loss):
    metrics = {"loss": loss, "start": start, "first": first}
    trial.report(metrics, save=lambda folder: (folder / "first").write_text(str(first)))

def hold():
    while os.path.exists("hold"):
        Path(f"part-{os.getpid()}").write_text(nasop_sdk.__file__)
        os.rename(f"part-{os.getpid()}", f"held-{os.getpid()}")
        time.sleep(0.1)
"""

SDK = f"""{_SDK_PRELUDE}
while trial.step < {STEPS}:
    report(first / (trial.step + 1))
    if trial.step == 2:
        hold()
"""

# Trials 0 and 1 are compared at step 2, and trial 2 is the child of 0.
PBT = f"""{_SDK_PRELUDE}
if trial.number == 2:
    hold()
while trial.step < 3:
    report((trial.number + 1) / (trial.step + 1))
    while trial.step == 2:
        time.sleep(0.1)  # until it is paused
"""


def _digits(units, lr, epochs, **fields):
    layers = [{"flatten": {}}, {"dense": {"units": units}}, {"dropout": {"rate": 0.1}}]
    return {
        "objectives": [{"metric": "train_loss", "direction": "minimize"}],
        "model": {"layers": [*layers, {"dense": {"units": 10}}]},
        "data": {"name": "digits", "validation": 100},
        "training": {"epochs": epochs, "batchSize": 16, "optimizer": {"name": "Adam", "lr": lr}},
        "search": {"algorithm": "grid"},
        "budget": {"trials": 2, "parallel": 1},
        **fields,
    }


def finished():
    hardware = {"target": "torch", "networks": 10, "primitives": 4, "rounds": 1}
    return _digits({"int": [4, 16]}, 0.01, 2, hardware=hardware)


def with_test_set(spec, folder):
    """digits has none, so this writes one of noise."""
    images = np.random.default_rng(0).integers(17, size=(10, 1, 8, 8), dtype=np.uint8)
    np.savez(folder / "test.npz", x=images, y=np.arange(10))
    return spec | {"data": spec["data"] | {"test": "test.npz"}}


def builtin(trials=2):
    """One trial climbs its loss, so the step that scores it is its first, from before any stop."""
    trial = {"files": {"brake.py": HOOKS}, "env": [{"name": "SIGN", "value": "${params.sign}"}]}
    lr = {"expr": "0.002 + 0.001 * sign"}  # Equal configs would be one trial.
    spec = _digits(4, lr, EPOCHS, parameters={"sign": {"choice": [1, -1]}}, trial=trial)
    spec["model"]["hooks"] = "brake:Brake"
    return spec | {"budget": {"trials": trials, "parallel": trials}}


def _script(source, *arguments, trials=2, parallel=2, **trial):
    command = ["python3", "${trial.filesDir}/train.py", *arguments]
    return {
        "objectives": [{"metric": "loss", "direction": "minimize"}],
        "parameters": {"x": {"uniform": [1, 2]}},
        "search": {"algorithm": "random"},
        "budget": {"trials": trials, "parallel": parallel},
        "trial": {"command": command, "files": {"train.py": source}, **trial},
    }


def program():
    return _script(PROGRAM, "${trial.checkpointDir}", "${params.x}", metrics={"step": "step"})


def sdk():
    return _script(SDK, trials=1, sdk=True)


def pbt():
    scheduler = {"algorithm": "pbt", "minSteps": 2, "maxSteps": 3, "settings": {"population": 2}}
    return _script(PBT, trials=3, parallel=1, sdk=True) | {"scheduler": scheduler}


def held_in(folder):
    """For each trial that is held, the file that its worker or SDK was imported from."""
    return [mark.read_text() for mark in folder.glob("held-*")]


def stop_midway(laptop, spec):
    """Gives `held_in`."""
    (laptop.folder / "hold").touch()
    running = laptop.start(spec)
    count = min(spec["budget"].values())
    running.until(lambda: len(held_in(laptop.folder)) == count, "its trials to be held")
    os.killpg(running.process.pid, signal.SIGINT)
    running.finish()
    (laptop.folder / "hold").unlink()
    return held_in(laptop.folder)


def steps_of(run_folder, trial):
    """Each step with the attempt that made it. A step that was made again shows the later one."""
    lines = (run_folder / "records" / trial["tag"] / "metrics.jsonl").read_text().splitlines()
    return [(row["step"], row["attempt"]) for row in map(json.loads, lines)]


def resumed_after(stopped, last):
    return [(step, 1 if step <= stopped else 2) for step in range(1, last + 1)]
