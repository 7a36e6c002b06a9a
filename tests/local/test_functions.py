"""`nasop.run`, from a script and from a notebook."""

import json
import signal
import subprocess
import sys
import textwrap

import pytest
from jupyter_client.manager import start_new_kernel

import nasop
from tests.local.laptop import CHECKOUT
from tests.testbed.processes import run, until

PRELUDE = """
import json, os, sys, time
import nasop
spec = {
    "objectives": [{"metric": "loss", "direction": "minimize"}],
    "parameters": {"x": {"uniform": [0, 1]}},
    "search": {"algorithm": "random"},
    "budget": {"trials": 4, "parallel": 2},
}
def tune(*objective):
    handle = nasop.run(spec, *objective, name="demo", store="store")
    print(json.dumps({"phase": handle.status().phase, "best": handle.best()}))
"""


def script(laptop, source):
    (laptop.folder / "tune.py").write_text(PRELUDE + textwrap.dedent(source))
    return [sys.executable, "tune.py"]


def outcome(output):
    return json.loads(output.splitlines()[-1])


def test_a_trial_that_raises_crashes_or_hangs_fails_alone_with_its_traceback(laptop):
    source = """
    import ctypes
    data, calls = [0.5], []
    spec |= {"trial": {"timeout": "4s"}, "budget": {"trials": 5, "parallel": 2}}

    def objective(trial):
        calls.append(trial.number)
        if trial.number == 0:
            time.sleep(600)
        if trial.number == 1:
            raise KeyError("the bug")
        if trial.number == 2:
            ctypes.string_at(0)
        return {"loss": abs(trial.params["x"] - data[0]), "calls": len(calls)}

    tune(objective)
    """
    printed = run(*script(laptop, source), cwd=laptop.folder, env=laptop.env).stdout
    hung, raised, crashed, *others = laptop.trials()
    assert [trial["cause"] for trial in (hung, raised, crashed)] == ["TimedOut", *["Crashed"] * 2]
    for trial in hung, raised, crashed:
        assert "in objective" in (laptop.folder / trial["log"]).read_text()
        assert "in objective" in trial["message"]
    assert "KeyError: 'the bug'" in raised["message"]
    assert [trial["metrics"]["calls"] for trial in others] == [1, 1]
    best = min(others, key=lambda trial: abs(trial["parameters"]["x"] - 0.5))
    assert outcome(printed)["best"]["number"] == best["number"]
    assert "Trial 3 Succeeded" in printed


def test_ctrl_c_returns_and_the_same_call_goes_on_from_the_saves(laptop):
    source = """
    spec["budget"] = {"trials": 1}

    def objective(trial):
        if not trial.restored:
            trial.report({"loss": 2}, lambda folder: (folder / "model").write_text("1"))
            open("begun", "w").close()
            time.sleep(600)
        return int((trial.restored / "model").read_text())

    tune(objective)
    """
    command, place = script(laptop, source), {"cwd": laptop.folder, "env": laptop.env}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **place) as first:
        until((laptop.folder / "begun").exists, "the first step")
        first.send_signal(signal.SIGINT)
        assert outcome(first.communicate()[0])["phase"] == "Stopped"
    best = outcome(run(*command, **place).stdout)["best"]
    assert (best["attempts"], best["metrics"]) == (2, {"step": 2, "loss": 1})


def test_a_scheduler_pauses_and_prunes_a_function(laptop):
    source = """
    spec["scheduler"] = {"algorithm": "asha", "pause": True, "maxSteps": 4, "reductionFactor": 2}

    def objective(trial):
        for step in range(trial.step + 1, 5):
            trial.report({"loss": trial.number + 1 / step}, lambda folder: (folder / "a").touch())

    tune(objective)
    """
    printed = run(*script(laptop, source), cwd=laptop.folder, env=laptop.env).stdout
    assert outcome(printed)["best"]["metrics"] == {"step": 4, "loss": 0.25}
    assert [trial["step"] for trial in laptop.trials()] == [4, 2, 1, 1]


def test_a_trial_has_the_callers_settings_and_a_changed_function_is_noticed(laptop):
    source = """
    import threading
    settings = threading.local()
    settings.loss = 3
    spec["budget"] = {"trials": 1}
    for offset in 1, 1, 2:
        print(f"with {offset}", file=sys.stderr)
        tune(lambda trial: settings.loss + offset)
    """
    done = run(*script(laptop, source), cwd=laptop.folder, env=laptop.env)
    assert outcome(done.stdout)["best"]["metrics"]["loss"] == 4
    same, changed = done.stderr.split("with 2")
    assert ["function has changed" in part for part in (same, changed)] == [False, True]


@pytest.mark.thorough
def test_the_example_finds_a_good_forest(laptop):
    run(sys.executable, CHECKOUT / "examples/function.py", cwd=laptop.folder, env=laptop.env)
    assert nasop.load_trials("forest", laptop.folder / "runs")["metrics.accuracy"].max() > 0.9


def test_a_notebook_tunes_a_closure_and_shows_its_progress(laptop):
    cell = "data = [3]\ntune(lambda trial: data[0] + trial.number)"
    kernel, client = start_new_kernel(cwd=laptop.folder, env=laptop.env)
    messages = []
    try:
        for code in PRELUDE, cell:
            reply = client.execute_interactive(code, output_hook=messages.append, timeout=120)
            assert reply["content"]["status"] == "ok", reply
    finally:
        client.stop_channels()
        kernel.shutdown_kernel(now=True)
    printed = "".join(m["content"]["text"] for m in messages if m["msg_type"] == "stream")
    assert outcome(printed)["best"]["metrics"]["loss"] == 3
    shown = [m["content"]["data"] for m in messages if m["msg_type"].endswith("display_data")]
    assert "Succeeded" in shown[-1]["text/plain"]


@pytest.mark.parametrize(
    ("objective", "changes", "words"),
    [
        (lambda: 0, {}, "must take one argument"),
        (None, {"budget": {"trails": 1}}, "trials"),
        (None, {}, "spec.trial"),
    ],
)
def test_bad_input_is_named_before_anything_is_stored(tmp_path, objective, changes, words):
    exec(PRELUDE, names := {})
    with pytest.raises((TypeError, nasop.SpecError), match=words):
        nasop.run(names["spec"] | changes, objective, store=tmp_path)
    assert not list(tmp_path.iterdir())
