"""The SDK in scripts of its own, which signal themselves at the moments that matter."""

import ast
import json
import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import nasop_sdk
from nasop.records.lines import MAX_LINE_BYTES

SDK = Path(nasop_sdk.__file__)
PRELUDE = """
import os, signal, sys
from nasop_sdk import Trainable, Trial
def stop(): signal.raise_signal(signal.SIGTERM)
def writing(text): return lambda folder: (folder / "state").write_text(str(text))
"""
COUNTER = """
class Counter(Trainable):
    def setup(self, config): self.total, self.stride = 0, config["stride"]
    def save(self, folder): writing(self.total)(folder)
    def load(self, folder): self.total = int((folder / "state").read_text())
    def cleanup(self): print("cleaned")
    def step(self):
        self.total += self.stride
        if self.total == 3: stop()
        return {"total": self.total, "done": self.total > 20}
Counter(stride=1).run()
"""


class Scripts:
    def __init__(self, folder):
        self.folder, self.checkpoints = folder, folder / "checkpoints"
        self.env = {"NASOP_PARAMS": "{}", "NASOP_CHECKPOINT_DIR": str(self.checkpoints)}

    def run(self, source, status=0, site=False, **env):
        """Its lines, with the reports parsed."""
        (self.folder / "script.py").write_text(PRELUDE + textwrap.dedent(source))
        done = subprocess.run(
            [sys.executable, "-u", *([] if site else ["-S"]), "script.py"],
            cwd=self.folder,
            env={"PATH": os.defpath, "PYTHONPATH": str(SDK.parents[1])} | self.env | env,
            capture_output=True,
            text=True,
            timeout=120,
            start_new_session=True,
        )
        self.errors = done.stderr
        assert done.returncode == status, done.stdout + done.stderr
        lines = filter(None, done.stdout.splitlines())
        return [json.loads(line) if line.startswith("{") else line for line in lines]

    def saved(self):
        """The state in the only checkpoint."""
        [folder] = self.checkpoints.iterdir()
        return (folder / "state").read_text()


@pytest.fixture
def scripts(tmp_path):
    return Scripts(tmp_path)


def test_it_is_written_for_old_pythons_and_knows_the_longest_line():
    for module in SDK.parent.glob("*.py"):
        ast.parse(module.read_text(), feature_version=(3, 9))
    assert nasop_sdk._MAX_LINE_BYTES == MAX_LINE_BYTES


def test_outside_nasop_it_uses_the_defaults_and_saves_nothing(scripts):
    scripts.env = {}
    source = """
    trial = Trial(lr=0.5)
    print(trial.number, trial.seed, trial.step, trial.restored)
    trial.report(trial.params, save=lambda folder: 1 / 0)
    """
    assert scripts.run(source) == ["0 0 0 None", {"step": 1, "lr": 0.5}]
    assert not scripts.errors


def test_given_values_replace_the_defaults_and_a_float_stays_one(scripts):
    source = "t = Trial(share=0.5, epochs=3, units=8); print(t.number, t.seed, t.params)"
    given = {
        "NASOP_PARAMS": '{"share":1,"units":4,"new":2}',
        "NASOP_TRIAL": '{"number":7,"seed":9}',
    }
    assert scripts.run(source, **given) == ["7 9 {'share': 1.0, 'epochs': 3, 'units': 4, 'new': 2}"]


def test_it_warns_once_when_nasop_gives_it_no_folder(scripts):
    del scripts.env["NASOP_CHECKPOINT_DIR"]
    assert len(scripts.run("t = Trial(); t.report({}, print); t.report({}, print)")) == 2
    assert scripts.errors.count("trial.sdk: true") == 1


def test_a_report_is_strict_json_on_a_line_of_its_own(scripts):
    source = """
    import contextlib, io, numpy as np
    print("45%|####", end="")
    with contextlib.redirect_stdout(io.StringIO()):
        Trial().report({
            "val": {"loss": np.float32(0.5), "top": np.array([[3]])}, "ok": np.bool_(True),
            "bad": np.float64("nan"), "grads": np.array([1, -np.inf]), "step": np.int64(10),
        })
    """
    report = {"val": {"loss": 0.5, "top": 3}, "ok": True, "bad": "nan", "grads": [1, "-inf"]}
    assert scripts.run(source, site=True) == ["45%|####", report | {"step": 10}]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("Trial().report(0.5)", "metrics must be a dict, not float"),
        ("Trial().report({'a': {'b': print}})", 'the metric "a/b" is a builtin'),
        ("Trial().report({'step': 0})", '"step" must be a whole number above 0'),
        ("Trial().report({'a': [0.5] * 99999})", "a report may have 262,144 bytes"),
        ("os.environ['NASOP_PARAMS'] = '[1'; Trial()", "NASOP_PARAMS must hold a JSON object"),
        ("class T(Trainable): save_checkpoint = 1\nT().run()", "T needs both save() and load()"),
        ("class T(Trainable): step = lambda self: 1\nT().run()", "step() must return a dict"),
    ],
)
def test_a_mistake_is_named(scripts, source, cause):
    assert scripts.run(source, status=1) == []
    assert cause in scripts.errors


def test_a_kill_in_mid_save_goes_back_to_the_last_whole_checkpoint(scripts):
    source = """
    trial = Trial()
    for step in range(1, 11): trial.report({}, writing(step))
    trial.report({}, lambda folder: (writing("half")(folder), signal.raise_signal(9)))
    """
    assert scripts.run(source, status=-9)[-1] == {"step": 10}
    source = """
    trial = Trial()
    trial.report({"loaded": (trial.restored / "state").read_text()}, writing("whole"))
    """
    assert scripts.run(source) == [{"step": 11, "loaded": "10"}]
    assert scripts.saved() == "whole"


def test_a_step_that_could_not_be_reported_is_not_kept(scripts):
    scripts.run("t = Trial(); os.close(1); t.report({}, writing(1))", status=1)
    assert scripts.run("print(Trial().step)") == ["0"]


def test_a_stop_waits_for_the_checkpoint_and_its_report(scripts):
    source = """
    trial = Trial()
    trial.on_stop(lambda: print("stopped at", trial.step))
    trial.report({}, lambda folder: (stop(), writing("whole")(folder)))
    print("went on")
    """
    assert scripts.run(source, status=143) == [{"step": 1}, "stopped at 1"]
    assert scripts.saved() == "whole"


def test_callbacks_run_once_and_may_save_whatever_else_happens(scripts):
    source = """
    trial = Trial()
    trial.on_stop(lambda: 1 / 0)
    trial.on_stop(lambda: (print("called"), stop(), trial.save(writing("later"))))
    trial.report({}, writing("earlier"))
    try: stop()
    except: stop()
    trial.report({}, writing("too late"))
    """
    assert scripts.run(source, status=143) == [{"step": 1}, "called"]
    assert "ZeroDivisionError" in scripts.errors
    assert scripts.saved() == "later"
    assert scripts.run("print(Trial().step)") == ["1"]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_loaders_worker_dies_without_running_the_callbacks(scripts, method):
    source = f"""
    import multiprocessing
    Trial().on_stop(lambda: print("called"))
    if __name__ == "__main__":
        worker = multiprocessing.get_context("{method}").Process(target=stop)
        worker.start(), worker.join(), print(worker.exitcode)
    """
    assert scripts.run(source) == [str(-signal.SIGTERM)]


def test_a_loader_that_raises_when_its_workers_die_does_not_spoil_the_save(scripts):
    source = """
    trial = Trial()
    signal.signal(signal.SIGCHLD, lambda *_: 1 / 0)
    trial.report({}, lambda f: (stop(), signal.raise_signal(signal.SIGCHLD), writing("whole")(f)))
    """
    scripts.run(source, status=143)
    assert scripts.saved() == "whole"


def test_other_ranks_restore_but_neither_print_nor_save(scripts):
    scripts.run("Trial().report({}, writing('first'))", RANK="0")
    source = "t = Trial(); t.report({}, writing('other')); print(t.step)"
    assert scripts.run(source, RANK="1") == ["2"]
    assert scripts.saved() == "first"


def test_a_trainable_goes_on_from_its_last_step_with_new_values_until_done(scripts):
    *reports, last = scripts.run(COUNTER, status=143)
    assert ([report["total"] for report in reports], last) == ([1, 2], "cleaned")
    assert scripts.run(COUNTER, NASOP_PARAMS='{"stride": 10}') == [
        {"step": 3, "total": 12, "done": False},
        {"step": 4, "total": 22, "done": True, "stop_flag": True},
        "cleaned",
    ]
