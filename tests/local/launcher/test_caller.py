"""Functions that the calling process holds."""

import signal
import socket
import subprocess
import sys
import threading

import pytest
from filelock import FileLock

from nasop.launcher import libraries, serve_function
from tests.local.launcher.driver import Slot, eventually, is_gone, trial_env, write


@pytest.fixture(params=["forked", "pickled"])
def either_way(request, monkeypatch):
    if request.param == "pickled":
        monkeypatch.setattr(libraries, "fork_hazard", lambda: "CUDA is initialised")


@pytest.mark.usefixtures("either_way")
def test_a_closure_runs_in_several_slots(tmp_path):
    data = [1, 2]

    def objective(trial):
        data.append(trial.params["x"])
        print("said")
        return sum(data)

    with serve_function(objective) as path:
        slots = Slot(path), Slot(path)
        for x, slot in enumerate(slots * 2):
            expected = f'said\n\n{{"step": 1, "loss": {3 + x}}}\n'
            assert slot.run(env=trial_env(tmp_path, x=x)) == (0, expected)
    assert slots[0].channel.receive() is None


def test_what_cannot_be_pickled_is_named(monkeypatch):
    monkeypatch.setattr(libraries, "fork_hazard", lambda: "CUDA is initialised")
    guard = threading.Lock()

    def helper():
        return guard

    with pytest.raises(ValueError, match="`guard`, a lock"), serve_function(lambda _: helper()):
        pass


CALLER = """
    import atexit, io, logging, os, signal, socket, sys, tempfile, time
    from filelock import FileLock
    from nasop.launcher import serve_function

    listener = socket.create_server(("127.0.0.1", 0))
    lock = FileLock("lock").acquire()
    folder = tempfile.TemporaryDirectory(dir=".")
    atexit.register(print, "the caller's exit")
    notes = open("notes", "w")
    notes.write("once")
    real, sys.stdout = sys.stdout, io.StringIO()  # as in a notebook
    logging.basicConfig(stream=sys.stdout, format="%(message)s")

    def objective(trial):
        if trial.params["waits"]:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            print(os.getpid())
            while not os.path.exists("go"):
                time.sleep(0.01)
        logging.warning("logged")
        return int(os.path.exists(folder.name))

    with serve_function(objective) as path:
        print(path, listener.getsockname()[1], file=real, flush=True)
        time.sleep(600)
"""


def test_the_launcher_keeps_nothing_of_its_caller_and_ends_after_it(tmp_path):
    command = [sys.executable, write(tmp_path / "caller.py", CALLER)]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as caller:
        try:
            path, port = caller.stdout.readline().split()
            slot = Slot(path)
            for _ in range(2):
                outcome = slot.run(env=trial_env(tmp_path, waits=False))
                assert outcome == (0, 'logged\n\n{"step": 1, "loss": 1}\n')
            slot.start(env=trial_env(tmp_path, waits=True))
            pid = slot.line()
        finally:
            caller.send_signal(signal.SIGKILL)
    socket.create_server(("127.0.0.1", int(port))).close()
    FileLock(tmp_path / "lock").acquire(blocking=False)
    assert not is_gone(pid)  # it has its grace
    (tmp_path / "go").touch()
    assert slot.finish().status == 0
    eventually(lambda: slot.channel.receive() is None)
    assert (tmp_path / "notes").read_text() == "once"


TRAINED = """
    import pathlib
    import joblib, numpy, threadpoolctl, torch, xgboost
    from nasop.launcher import serve_function
    from tests.local.launcher.driver import Slot, trial_env

    x = numpy.random.rand(2000, 20)

    def train(trial):
        (torch.rand(500, 500) @ torch.rand(500, 500)).exp().sum()
        xgboost.train({}, xgboost.DMatrix(x, x[:, 0]), 3)
        assert joblib.Parallel(2)(joblib.delayed(abs)(-n) for n in range(3)) == [0, 1, 2]
        pools = {pool["num_threads"] for pool in threadpoolctl.threadpool_info()}
        threads = sorted({torch.get_num_threads(), *pools})
        return {"loss": torch.rand(1), "drawn": numpy.random.rand(), "threads": {"n": str(threads)}}

    torch.set_num_threads(4)
    threadpoolctl.threadpool_limits(4)
    train(None)
    with serve_function(train) as path:
        slot, env = Slot(path), trial_env(pathlib.Path(__file__).parent)
        outcomes = [slot.run(env={**env, "OMP_NUM_THREADS": count}) for count in "21"]
    assert [outcome.status for outcome in outcomes] == [0, 0], outcomes
    first, second = (outcome.lines[0] for outcome in outcomes)
    assert (first["threads"], second["threads"]) == ({"n": "[2]"}, {"n": "[1]"}), outcomes
    assert first["loss"] != second["loss"] and first["drawn"] != second["drawn"]
"""


@pytest.mark.thorough
def test_a_caller_that_has_trained_on_several_threads_can_be_forked(tmp_path, pytestconfig):
    script = write(tmp_path / "trained.py", TRAINED)
    env = {"PYTHONPATH": str(pytestconfig.rootpath)}
    subprocess.run([sys.executable, script], env=env, check=True, timeout=120)
