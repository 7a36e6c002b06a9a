"""Users' functions and scripts beside Optuna and Ray Tune. docs/performance.md has the method."""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import nasop
from benchmarks.common import OFFLINE, installed_release, show
from nasop.api.load import load_experiments
from tests.experiments import experiment
from tests.testbed import tools
from tests.testbed.processes import run

PROGRAMS = Path(__file__).resolve().parent / "programs"
TREES = {
    "objectives": [{"metric": "loss", "direction": "minimize"}],
    "parameters": {"eta": {"uniform": [0.03, 0.3]}, "subsample": {"uniform": [0.5, 1]}},
    "search": {"algorithm": "random"},
    "budget": {"trials": 60, "parallel": 2},
}
FOLDER = "{folder}"  # stands for a new one in each run


def timed(*words, env=None):
    """The seconds from command to exit, and the last word of its output."""
    with tempfile.TemporaryDirectory() as folder:
        began = time.monotonic()
        done = run(*(folder if word == FOLDER else word for word in words), env=env, timeout=1800)
        return time.monotonic() - began, done.stdout.split()[-1]


def in_turns(commands):
    """The median seconds of each. They take turns, as the machine's speed drifts."""
    rounds = [[timed(*words)[0] for words in commands.values()] for _ in range(options.rounds)]
    medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
    for label, seconds in zip(commands, medians, strict=True):
        show(label, f"{seconds:.1f} s")
    return medians


def trivial():
    script = sys.executable, PROGRAMS / "trivial.py"
    ours, peer = in_turns(
        {f"1,000 trivial trials, {name}": (*script, name, FOLDER) for name in ("nasop", "optuna")}
    )
    show("  Optuna takes this many times as long", f"{peer / ours:.2f}")


def trees():
    script, spec = (sys.executable, PROGRAMS / "tune_trees.py"), json.dumps(TREES)
    flags = {name: {"param": name} for name in TREES["parameters"]}
    trial = {"command": [sys.executable, str(PROGRAMS / "trees.py")], "flags": flags, "reuse": True}
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump(experiment("trees", TREES | {"trial": trial}), file)
        file.flush()
        command = sys.executable, "-m", "nasop", "run", file.name, "--store", FOLDER
        function, peer, unchanged = in_turns(
            {
                "60 boosted trees, as a function": (*script, "nasop", FOLDER, spec),
                "60 boosted trees, Optuna": (*script, "optuna", FOLDER, spec),
                "60 boosted trees, as a script with reuse": command,
            }
        )
    show("  Optuna takes this many times as long as the function", f"{peer / function:.2f}")
    show("  the script does", f"{unchanged / function:.2f}")


def grid_spec():
    """The manifest's grid, with its settings of training as constants."""
    spec = load_experiments(options.manifest)[0].to_json()["spec"]
    training = spec["training"]
    constants = {"epochs": training["epochs"], "batch": training["batchSize"]}
    constants |= {"lr": training["optimizer"]["lr"], "validation": spec["data"]["validation"]}
    kept = {name: spec[name] for name in ("objectives", "search", "budget", "trial")}
    return kept | {"parameters": spec["parameters"] | constants}


@cache
def grid_seconds(tuner):
    python = (*OFFLINE, options.ray) if tuner == "ray" else (sys.executable,)
    env = os.environ | {"DATA": str(tools.fashion_mnist()), "RAY_USAGE_STATS_ENABLED": "0"}
    script = PROGRAMS / "tune_mlp.py", tuner, FOLDER, json.dumps(grid_spec())
    seconds, accuracy = timed(*python, *script, env=env)
    show(f"32 networks as a function, {tuner}", f"{seconds:.1f} s, accuracy {accuracy[:6]}")
    return seconds


def networks():
    ratio = 1 / grid_seconds("nasop") * grid_seconds("ray")
    show("  Ray Tune takes this many times as long", f"{ratio:.2f}")


def cluster():
    """From `nasop.submit` to the end of `wait`. The cluster's servers share the same cores."""
    spec = grid_spec()
    # With their sidecars, two pods that ask for a core each would not fit on a node of two.
    spec["trial"] |= {"function": "mlp:objective", "resources": {"cpu": "900m"}}
    spec["trial"] |= {"env": [{"name": "DATA", "value": str(tools.FASHION_MNIST)}]}
    with installed_release() as release:
        where = {"kubeconfig": release.kubeconfig, "namespace": release.namespace}
        began = time.monotonic()
        status = nasop.submit(spec, files=[PROGRAMS / "mlp.py"], **where).wait(1200)
        seconds = time.monotonic() - began
    assert status.trials.succeeded == spec["budget"]["trials"], status
    show("32 networks as a function, on the cluster", f"{seconds:.1f} s")
    show("  times as long as here", f"{seconds / grid_seconds('nasop'):.2f}")


def memory():
    """Of all that a warm worker keeps between trials: its sidecar and its launcher."""
    with tempfile.TemporaryDirectory() as folder:
        lines = run(sys.executable, PROGRAMS / "memory.py", folder).stdout.splitlines()
    show("a warm worker's memory, most in each 250 trials", lines[-1])


MEASURES = {each.__name__: each for each in (trivial, trees, networks, cluster, memory)}

parser = argparse.ArgumentParser(prog="python -m benchmarks.functions", description=__doc__)
parser.add_argument("measures", nargs="*", help=f"of {', '.join(MEASURES)}; by default all")
parser.add_argument("--manifest", type=Path, help="the grid of MLPs, for `networks` and `cluster`")
parser.add_argument("--ray", metavar="PYTHON", help="an interpreter that has torch and ray[tune]")
parser.add_argument("--rounds", type=int, default=3, help="of `trivial` and `trees`")
options = parser.parse_args()
for measure in options.measures or MEASURES:
    MEASURES[measure]()
