"""`for trial in nasop_sdk.trials()`."""

import subprocess
import sys

import pytest

from tests.local.launcher.driver import trial_env, write

SCRIPT = """
    import os, sys, tempfile, threading, time
    import nasop_sdk

    print("loading")
    folder = tempfile.TemporaryDirectory(dir=".", prefix="data")
    exec(os.environ.get("BEFORE", ""))
    for trial in nasop_sdk.trials(x=1.0, do=""):
        if trial.params["do"] == "break":
            break
        exec(trial.params["do"])
        assert os.path.exists(folder.name)
        trial.report({"loss": trial.params["x"]})
    print("finished")
"""
COMMAND = [sys.executable, "train.py"]


def reported(x):
    return f'\n{{"step": 1, "loss": {x}}}\n'


@pytest.fixture(autouse=True)
def script(tmp_path):
    write(tmp_path / "train.py", SCRIPT)


def test_outside_nasop_it_runs_once_with_its_defaults(tmp_path):
    output = subprocess.check_output(COMMAND, cwd=tmp_path, text=True)
    assert output == f"loading{reported(1.0)}finished\n"


@pytest.mark.parametrize("flags", [[], ["-X", "utf8"]], ids=["preloaded", "cold"])
def test_what_is_loaded_outlives_every_end_of_a_trial(launch, tmp_path, flags):
    command = [sys.executable, *flags, "train.py"]
    launcher = launch("--", *command)
    slot = launcher.slot()

    def run(**params):
        return slot.run(command, trial_env(tmp_path, **params))

    assert run(x=2) == (0, f"loading\n{reported(2.0)}")
    assert run(x=3) == (0, reported(3.0))
    status, output = run(do="1 / 0")
    assert (status, output.splitlines()[-1]) == (1, "ZeroDivisionError: division by zero")
    assert run(do="os.abort()").status == 134
    assert run(do="break") == (0, "finished\n")
    for do, status in ("", 143), ("import signal; signal.signal(15, signal.SIG_IGN); ", 137):
        env = trial_env(tmp_path, do=f"{do}print('up', flush=True); time.sleep(600)")
        slot.start(command, env, grace=0.05 if do else 60)
        assert slot.line() == "up"
        slot.stop()
        assert slot.finish() == (status, "")
    assert run(x=4) == (0, reported(4.0))
    assert launcher.exit() == 0
    assert launcher.log.read_text() == "finished\n"
    assert not list(tmp_path.glob("data*"))


def test_the_script_finishes_also_after_a_last_trial_that_failed(launch, tmp_path):
    launcher = launch("--", *COMMAND)
    assert launcher.slot().run(COMMAND, trial_env(tmp_path, do="sys.exit(4)")).status == 4
    launcher.exit()
    assert launcher.log.read_text() == "finished\n"


def test_with_a_thread_running_it_loops_without_a_fork(launch, tmp_path):
    before = "threading.Thread(target=time.sleep, args=[600], daemon=True).start()"
    slot = launch("--", *COMMAND, env={"BEFORE": before}).slot()
    check = trial_env(tmp_path, do="assert threading.active_count() == 2")
    assert slot.run(COMMAND, check).status == 0
    assert slot.run(COMMAND, check) == (0, reported(1.0))
    assert slot.run(COMMAND, trial_env(tmp_path, do="1 / 0")).status == 1
    assert slot.run(COMMAND, check) == (0, f"loading\n{reported(1.0)}")


def test_other_arguments_start_the_script_afresh_and_it_says_so_once(launch, tmp_path):
    slot = launch("--", *COMMAND).slot()
    outputs = [slot.run([*COMMAND, each], trial_env(tmp_path)).output for each in "abc"]
    assert all("loading" in output for output in outputs)
    assert ["the command line differs" in output for output in outputs] == [False, True, False]


@pytest.mark.thorough
def test_a_script_that_has_computed_on_several_threads_can_be_forked(launch, tmp_path):
    work = "(torch.rand(500, 500) @ torch.rand(500, 500)).exp().sum()"
    before = f"import torch; torch.set_num_threads(3); {work}; loader = os.getpid()"
    slot = launch("--", *COMMAND, env={"BEFORE": before}).slot()
    do = f"{work}; assert os.getppid() == loader and torch.get_num_threads() == 3"
    for ending, status in ("", 0), ("; sys.exit(2)", 2), ("", 0):
        assert slot.run(COMMAND, trial_env(tmp_path, do=do + ending)).status == status


@pytest.mark.parametrize("before", ["", "nasop_sdk.Trial()"])
def test_it_starts_afresh_if_a_trials_values_may_have_been_read_before(launch, tmp_path, before):
    slot = launch("--", *COMMAND, env={"BEFORE": before}).slot()
    for x in "12":
        cited = {} if before else {"X": x}
        assert "loading" in slot.run(COMMAND, trial_env(tmp_path) | cited).output


def test_each_fork_reads_an_open_file_from_where_the_loop_began(launch, tmp_path):
    slot = launch("--", *COMMAND, env={"BEFORE": "file = open('train.py')"}).slot()
    env = trial_env(tmp_path, do="sys.exit(0 if file.read() else 1)")
    assert [slot.run(COMMAND, env).status for _ in range(2)] == [0, 0]
