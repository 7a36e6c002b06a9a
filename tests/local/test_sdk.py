"""Scripts with the SDK, under a real `nasop run`."""

import json
import signal
import sys
import textwrap
import venv

import pytest

from tests.local.laptop import CHECKOUT, PRELUDE, program
from tests.testbed.processes import run

# Its state is the list of the values of x that it has trained with, one for each step.
START = """
import nasop_sdk
trial = nasop_sdk.Trial()
history = json.loads((trial.restored / "history").read_text()) if trial.restored else []
def train(**metrics):
    history.append(trial.params["x"])
    save = lambda folder: (folder / "history").write_text(json.dumps(history))
    trial.report({"loss": history[-1] / len(history), "done": len(history), **metrics}, save)
"""


def script(source, **fields):
    """With -S, the only SDK that it can find is the copy beside it."""
    trial = {
        "sdk": True,
        "command": [sys.executable, "-S", "${trial.filesDir}/train.py", "${trial.number}"],
        "files": {"train.py": PRELUDE + START + textwrap.dedent(source)},
    }
    return program(trial=trial, **fields)


def steps(laptop, trial):
    lines = (laptop.run_folder / "records" / trial["tag"] / "metrics.jsonl").read_text()
    rows = map(json.loads, lines.splitlines())
    return [(row["attempt"], row["step"], row["metrics"]["done"]) for row in rows]


def test_a_stop_neither_loses_nor_repeats_a_step(laptop):
    source = """
    trial.on_stop(lambda: mark("stopped", (trial.number, trial.seed, trial.step)))
    for step in range(trial.step, 4):
        if step == 2 and not trial.restored:
            mark("halfway")
            wait_for("never")
        train()
    """
    running = laptop.start(spec := script(source, trials=1))
    laptop.marked(running, "halfway")
    running.process.send_signal(signal.SIGINT)
    running.finish()
    laptop.run(spec)

    [trial] = laptop.trials()
    assert (laptop.folder / "stopped").read_text() == str((0, trial["seed"], 2))
    assert trial["state"] == "Succeeded"
    assert steps(laptop, trial) == [(1, 1, 1), (1, 2, 2), (2, 3, 3), (2, 4, 4)]


def test_a_scheduler_pauses_it_and_resumes_the_best(laptop):
    source = """
    train()
    if not trial.restored:
        wait_for("never")
    train()
    """
    scheduler = {"algorithm": "asha", "pause": True, "maxSteps": 3}
    laptop.run(script(source, trials=3, parallel=1, scheduler=scheduler))

    best, *others = sorted(laptop.trials(), key=lambda trial: trial["parameters"]["x"])
    assert [trial["state"] for trial in (best, *others)] == ["Succeeded", "Pruned", "Pruned"]
    assert steps(laptop, best) == [(1, 1, 1), (2, 2, 2), (2, 3, 3)]


def test_under_pbt_a_child_goes_on_from_its_parent_with_new_values(laptop):
    source = """
    first = (history or [params["x"]])[0]
    train(loss=number, first=first, last=params["x"], stop_flag=trial.step == 1)
    if trial.step < 2:
        wait_for("never")
    """
    scheduler = {"algorithm": "pbt", "settings": {"population": 2}}
    laptop.run(script(source, trials=3, parallel=1, scheduler=scheduler))

    parent, replaced, child = laptop.trials()
    assert (replaced["state"], child["state"], child["parents"]) == ("Pruned", "Succeeded", [0])
    assert steps(laptop, child) == [(1, 2, 2)]
    assert child["metrics"]["first"] == parent["parameters"]["x"] != child["parameters"]["x"]
    assert child["metrics"]["last"] == pytest.approx(child["parameters"]["x"])


def test_it_installs_and_runs_with_nothing_else(tmp_path):
    pip = (sys.executable, "-m", "pip", "--disable-pip-version-check")
    offline = ("--no-index", "--no-build-isolation")  # so that any dependency is an error
    run(*pip, "wheel", *offline, "--wheel-dir", tmp_path, CHECKOUT / "sdk")
    [wheel] = tmp_path.glob("nasop_sdk-*.whl")
    venv.create(tmp_path / "venv", symlinks=True)
    python = tmp_path / "venv/bin/python"
    run(*pip, "--python", python, "install", *offline, wheel)

    [packages] = tmp_path.glob("venv/lib/python*/site-packages")
    assert {path.name.split("-")[0] for path in packages.iterdir()} == {"nasop_sdk"}
    assert (packages / "nasop_sdk/py.typed").exists()
    source = "import nasop_sdk; trial = nasop_sdk.Trial(lr=0.5); trial.report(trial.params)"
    assert json.loads(run(python, "-I", "-c", source).stdout) == {"step": 1, "lr": 0.5}


def delivered(laptop, *trial):
    """How many steps the checkpoint has trained for."""
    said = laptop.on_store("checkpoint", "demo", *trial, "--to", "got")
    assert said.split() == ["got"]
    [history] = laptop.folder.glob("got/*/history")
    return len(json.loads(history.read_text()))


def test_the_scored_steps_checkpoint_is_delivered_however_quick_the_steps(laptop):
    laptop.run(script("for step in range(1, 51): train(loss=abs(step - 17))", trials=1))
    assert (laptop.trials()[0]["step"], delivered(laptop)) == (17, 17)


def test_a_save_between_two_reports_is_not_taken_for_a_steps(laptop):
    source = """
    train()
    history.append("half a step")
    trial.save(lambda folder: (folder / "history").write_text(json.dumps(history)))
    """
    laptop.run(script(source, trials=1))
    assert delivered(laptop) == 1


def test_a_pruned_script_makes_no_further_step(laptop):
    source = """
    for step in range(1, 10):
        train(loss=trial.number - step / 100)
        mark(f"after-{trial.number}", step)
    """
    scheduler = {"algorithm": "asha", "minSteps": 3, "maxSteps": 9}
    laptop.run(script(source, trials=4, parallel=1, scheduler=scheduler))
    first, *_, last = laptop.trials()
    assert (first["state"], (laptop.folder / "after-0").read_text()) == ("Succeeded", "9")
    assert (last["state"], last["step"], delivered(laptop, "3")) == ("Pruned", 3, 3)
    assert (laptop.folder / "after-3").read_text() == "2"
