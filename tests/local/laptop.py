"""A user's folder, in which the real `nasop` command is run."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

from nasop.store import open_store
from tests.experiments import open_bucket, read_trials
from tests.testbed.processes import run, until

BIN = Path(sys.executable).parent
CHECKOUT = Path(__file__).resolve().parents[2]

# Every program starts with this. The test and the program take turns through files.
PRELUDE = """
import json, os, signal, subprocess, sys, time
from pathlib import Path
number, params = int(sys.argv[1]), json.loads(os.environ["NASOP_PARAMS"])
def mark(name, text=None):
    Path(f"{name}.part").write_text(str(os.getpid() if text is None else text))
    os.rename(f"{name}.part", name)
def wait_for(name):
    while not os.path.exists(name):
        time.sleep(0.02)
"""
# Reports a step, and then another once the test allows it.
GATED = """
print(f"loss={params['x'] + 1}")
mark(f"pid-{number}")
wait_for("go")
print(f"loss={params['x']}")
"""


def program(source="print(f\"loss={params['x']}\")", trials=2, parallel=2, trial=None, **fields):
    command = [sys.executable, "-S", "-c", PRELUDE + textwrap.dedent(source), "${trial.number}"]
    return {
        "objectives": [{"metric": "loss", "direction": "minimize"}],
        "parameters": {"x": {"uniform": [0, 1]}},
        "search": {"algorithm": "random"},
        "budget": {"trials": trials, "parallel": parallel},
        "trial": {"command": command, **(trial or {})},
        **fields,
    }


def digits(**fields):
    layers = [{"dense": {"units": 16}}, {"dropout": {"rate": 0.2}}, {"dense": {"units": 10}}]
    return {
        "objectives": [{"metric": "val_accuracy", "direction": "maximize", "use": "last"}],
        "model": {"layers": [{"flatten": {}}, *layers]},
        "data": {"name": "digits"},
        "training": {"epochs": 6, "optimizer": {"name": "Adam", "lr": 0.01}},
        "search": {"algorithm": "random"},
        "trial": {"resources": {"cpu": 1}},
        **fields,
    }


def is_alive(pid):
    state = run("ps", "-o", "stat=", "-p", pid, check=False).stdout.strip()
    return bool(state) and not state.startswith("Z")


def wait_until_gone(*pids):
    until(lambda: not any(map(is_alive, pids)), f"the end of processes {pids}")


class Running:
    """A `nasop run` in the background."""

    def __init__(self, process, log):
        self.process, self._log = process, log

    @property
    def output(self):
        return self._log.read_text()

    def until(self, probe, what):
        def check():
            ended = self.process.poll() is not None
            found = probe()
            assert found or not ended, f"ended before {what}:\n{self.output}"
            return found

        return until(check, what, 120, lambda: self.output)

    def says(self, text):
        self.until(lambda: text in self.output, repr(text))

    def finish(self, status=0):
        until(lambda: self.process.poll() is not None, "its end", 120, lambda: self.output)
        assert self.process.returncode == status, self.output
        assert "Traceback" not in self.output
        return self.output


class Laptop:
    def __init__(self, folder):
        self.folder, self.store = folder, str(folder / "store")
        unwanted = ("FORCE_COLOR", "TTY_COMPATIBLE", "COLUMNS", "LINES", "OMP_NUM_THREADS")
        self.env = {name: value for name, value in os.environ.items() if name not in unwanted}
        self.env |= {"NASOP_CACHE": str(folder / "cache"), "CUDA_VISIBLE_DEVICES": ""}
        self.env["SSL_CERT_FILE"] = os.devnull  # reading the system's takes a tenth of each command
        self._started, self._bucket = [], None

    def use(self, bucket):
        self.store, self._bucket = f"{bucket.url}/store", bucket
        self.env |= bucket.env

    @property
    def run_folder(self):
        return Path(self.store) / "default/demo/1"

    def write(self, spec):
        manifest = {"apiVersion": "nasop.dev/v1alpha1", "kind": "NASExperiment"}
        manifest |= {"metadata": {"name": "demo"}, "spec": spec}
        (self.folder / "demo.yaml").write_text(json.dumps(manifest))
        return "demo.yaml"

    def nasop(self, *words, status=0):
        """All that it printed."""
        done = run(BIN / "nasop", *words, check=False, cwd=self.folder, env=self.env, timeout=300)
        assert done.returncode == status, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return done.stdout + done.stderr

    def on_store(self, *words, status=0):
        return self.nasop(*words, "--store", self.store, status=status)

    def run(self, spec, status=0):
        return self.on_store("run", self.write(spec), status=status)

    def trials(self, *words, name="demo"):
        if not words:
            root = open_bucket(self._bucket, "store") if self._bucket else open_store(self.store)
            return read_trials(root, "default", name)
        return json.loads(self.on_store("trials", name, "-o", "json", *words))

    def states(self, *words):
        return [trial["state"] for trial in self.trials(*words)]

    def start(self, spec, **streams):
        log = self.folder / f"output-{len(self._started)}"
        with log.open("w") as file:
            process = subprocess.Popen(
                [BIN / "nasop", "run", self.write(spec), "--store", self.store],
                **{"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file} | streams,
                cwd=self.folder,
                env=self.env,
                start_new_session=True,
            )
        self._started.append(process)
        return Running(process, log)

    def marked(self, running, name):
        """Waits for a program's `mark(name)`, and takes it away."""
        path = self.folder / name
        running.until(path.exists, name)
        text = path.read_text()
        path.unlink()
        return text

    def pids(self, running, count=2):
        return [int(self.marked(running, f"pid-{number}")) for number in range(count)]

    def allow(self, name="go"):
        (self.folder / name).touch()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._started:
            process.kill()
            process.wait()
