"""Real libraries under a real `nasop run`, with a scheduler's pauses, a kill and a stop."""

import json
import os
import signal
import sys

import pytest

from tests.local.callbacks.forks import OFFLINE, SCRIPTS, Forks
from tests.local.laptop import program
from tests.testbed.processes import until

pytestmark = pytest.mark.timeout(1800)
thorough = pytest.mark.thorough
HUGGING_FACE, LIGHTNING = ("with_transformers.py", "eval_loss"), ("with_lightning.py", "val_loss")
_FREE_PORT = "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"
TORCHRUN = "-m", "torch.distributed.run", "--nproc-per-node=2", *_FREE_PORT


def search(script, metric, trial, use="best", launcher=(), **settings):
    files = {name: (SCRIPTS / name).read_text() for name in (script, "staging.py")}
    command = [sys.executable, *launcher, f"${{trial.filesDir}}/{script}"]
    return program(
        trial={"command": command, "files": files} | trial,
        objectives=[{"metric": metric, "direction": "minimize", "use": use}],
        parameters={"lr": {"choice": [0.02, 0.1]}, **settings},
        search={"algorithm": "grid"},
        scheduler={"algorithm": "asha", "pause": True, "reductionFactor": 2},
    )


def saving_in(folder):
    return [{"name": "OUTPUT_DIR", "value": f"${{trial.{folder}}}"}]


def wait(running, probe, what):
    """Longer than elsewhere, as every attempt imports its library anew."""
    until(lambda: probe() or running.process.poll() is not None, what, 900, lambda: running.output)


def pid_at(laptop, running, batch):
    wait(running, (laptop.folder / f"at-{batch}").exists, f"batch {batch}")
    return int(laptop.marked(running, f"at-{batch}"))


def run_to_its_end(laptop, spec):
    wait(running := laptop.start(spec), lambda: False, "its end")
    running.finish()


def run_with_accidents(laptop, spec, kill_in=5, stop_in=9):
    """Both batches lie past the first rung, where an unchanged script need not stop at once."""
    laptop.env |= OFFLINE
    for batch in kill_in, stop_in:
        laptop.allow(f"gate-{batch}")
    running = laptop.start(spec)
    os.kill(pid_at(laptop, running, kill_in), signal.SIGKILL)
    pid_at(laptop, running, stop_in)
    laptop.on_store("stop", "--all")
    running.finish()
    laptop.on_store("resume", "--all")
    run_to_its_end(laptop, spec)
    assert sorted(laptop.states()) in (["Pruned", "Succeeded"], ["Succeeded", "Succeeded"])
    assert_no_crash(laptop)


def assert_no_crash(laptop):
    logs = [path.read_text() for path in laptop.run_folder.glob("trials/**/*.log")]
    assert logs
    assert not [log for log in logs if "Traceback" in log]


def delivered(laptop, trial):
    laptop.on_store("checkpoint", "demo", trial["number"], "--to", f"got-{trial['number']}")
    return laptop.folder / f"got-{trial['number']}"


def assert_scored_models_are_delivered(laptop, script, metric, saved=None, **settings):
    """`saved` is what an unchanged script names its save. Hugging Face prints four digits."""
    with Forks(script) as forks:
        for trial in laptop.trials():
            pattern = (saved or "*").format(batches=4 * trial["step"])
            [checkpoint] = delivered(laptop, trial).glob(pattern)
            env = {"SETTINGS": json.dumps(settings)}
            status, output = forks.run([checkpoint], laptop.folder, env)
            assert status == 0, output
            score = json.loads((laptop.folder / "score").read_text())
            assert score == pytest.approx(trial["metrics"][metric], rel=1e-3 if saved else 1e-6)
            assert saved or trial["checkpointNote"] is None


@thorough
@pytest.mark.parametrize(("script", "metric"), [HUGGING_FACE, LIGHTNING])
def test_with_the_callback_the_scored_model_is_delivered(laptop, script, metric):
    run_with_accidents(laptop, search(script, metric, {"sdk": True, "env": saving_in("outputDir")}))
    assert_scored_models_are_delivered(laptop, script, metric)


@pytest.mark.parametrize("library", ["lightgbm", pytest.param("xgboost", marks=thorough)])
def test_of_quick_boosting_rounds_the_scored_one_is_delivered(laptop, library):
    script, metric = "with_trees.py", "validation_0/rmse"
    spec = search(script, metric, {"sdk": True}, library=library, rounds=150)
    spec["scheduler"]["minSteps"] = 10
    run_with_accidents(laptop, spec, kill_in=15, stop_in=85)
    assert_scored_models_are_delivered(laptop, script, metric, library=library)


@thorough
@pytest.mark.parametrize(
    ("script", "metric", "saved"),
    [(*HUGGING_FACE, "checkpoint-{batches}"), (*LIGHTNING, "epoch=*-step={batches}.ckpt")],
)
def test_an_unchanged_script_delivers_the_scored_model_too(laptop, script, metric, saved):
    trial = {"env": saving_in("checkpointDir"), "metrics": {"step": "epoch"}}
    run_with_accidents(laptop, search(script, metric, trial, use="last", unchanged=True))
    assert_scored_models_are_delivered(laptop, script, metric, saved)


@thorough
@pytest.mark.parametrize(
    ("script", "metric", "options"),
    [
        (*HUGGING_FACE, {"launcher": TORCHRUN}),
        (*LIGHTNING, {"trainer": {"devices": 2, "strategy": "ddp"}}),
    ],
)
def test_two_ranks_are_paused_and_resumed_together(laptop, script, metric, options):
    laptop.env |= OFFLINE | {"MASTER_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo"}
    spec = search(script, metric, {"sdk": True, "env": saving_in("outputDir")}, **options)
    spec["budget"]["parallel"] = 1
    run_to_its_end(laptop, spec)
    assert sorted(laptop.states()) == ["Pruned", "Succeeded"]
    assert_scored_models_are_delivered(laptop, script, metric)
