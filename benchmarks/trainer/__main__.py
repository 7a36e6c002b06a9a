"""The trainer's speed, from command to exit. docs/performance.md has the method and the results."""

import argparse
import json
import os
import statistics
import tempfile
import time
from functools import cache
from pathlib import Path

import numpy as np
import torch

from benchmarks.common import OFFLINE, installed_release, show
from benchmarks.trainer.steps import steps
from nasop.api.load import load_experiments
from tests.experiments import experiment, nasop, stored_trials
from tests.testbed import tools
from tests.testbed.processes import run

HERE = Path(__file__).resolve().parent


def manifest(options):
    [found] = load_experiments(options.manifest)
    return found.to_json()


def mean_accuracy(trials):
    assert all(trial["state"] == "Succeeded" for trial in trials), trials
    return statistics.fmean(trial["metrics"]["val_accuracy"] for trial in trials)


def run_here(document):
    """The seconds that `nasop run` takes, and the mean accuracy."""
    with tempfile.TemporaryDirectory() as folder:
        file = document if isinstance(document, Path) else Path(folder, "manifest.json")
        if file is not document:
            file.write_text(json.dumps(document))
        began = time.monotonic()
        nasop("run", file, "--store", folder)
        seconds, name = time.monotonic() - began, load_experiments(file)[0].metadata.name
        trials = json.loads(nasop("trials", name, "--store", folder, "-o", "json").stdout)
    return seconds, mean_accuracy(trials)


@cache
def ray_seconds(python, file, *reuse):
    env = os.environ | {"RAY_USAGE_STATS_ENABLED": "0"}
    with tempfile.TemporaryDirectory() as folder:
        arguments = file.resolve(), tools.fashion_mnist(), folder, *reuse
        began = time.monotonic()
        output = run(*OFFLINE, python, HERE / "ray_peer.py", *arguments, env=env).stdout
        seconds = time.monotonic() - began
    accuracy = float(output.split()[-1])
    show(f"Ray Tune{', reuse_actors' * len(reuse)}", f"{seconds:.1f} s, accuracy {accuracy:.4f}")
    return seconds


def show_against_ray(label, options, seconds, accuracy, peers):
    show(label, f"{seconds:.1f} s, accuracy {accuracy:.4f}")
    for reuse in peers if options.ray else []:
        ratio = ray_seconds(options.ray, options.manifest, *reuse) / seconds
        show("  which takes this many times as long", f"{ratio:.2f}")


def grid(options):
    show_against_ray("nasop run", options, *run_here(options.manifest), [["reuse"], []])


def cluster(options):
    """From `kubectl apply` to Succeeded, on the test bed, whose servers share the same cores."""
    document = manifest(options)
    document["spec"]["trial"]["reuse"] = True
    name = document["metadata"]["name"]
    with installed_release() as release:
        began = time.monotonic()
        release.apply(document)
        release.kubectl("wait", "--for=condition=Succeeded", f"nasx/{name}", "--timeout=20m")
        seconds = time.monotonic() - began
        with release.store() as bucket:
            accuracy = mean_accuracy(stored_trials(bucket, release.namespace, name))
    show_against_ray("nasop on the cluster, reuse", options, seconds, accuracy, [["reuse"]])


def warm(options):
    """One worker takes 200 of the grid's networks, each for a few batches."""
    document = manifest(options)
    spec = document["spec"]
    spec["training"] |= {"epochs": 1, "maxSteps": 20}
    spec["parameters"]["rate"] = {"uniform": [0.1, 0.5]}
    spec |= {"search": {"algorithm": "random"}, "budget": {"trials": 200}}
    with tempfile.NamedTemporaryFile() as file:
        variables = {"PYTHONPATH": str(HERE / "probe"), "PROBE_FILE": file.name}
        spec["trial"]["env"] = [{"name": name, "value": v} for name, v in variables.items()]
        run_here(document)
        processes, began, ended, megabytes = np.loadtxt(file.name).T
    median, high = np.quantile(began[1:] - ended[:-1], [0.5, 0.95]) * 1000
    show("processes for 200 trials", len(set(processes)))
    show("idle between trials: median, p95", f"{median:.0f} ms, {high:.0f} ms")
    show(
        "most memory in each 50", ", ".join(f"{m:.0f} MB" for m in megabytes.reshape(4, 50).max(1))
    )


def pack(options):
    """On a GPU if there is one, and then each trial trains on all of the data."""
    block = [{"conv": {"filters": {"param": "filters"}, "kernel": 3, "stride": 2}}]
    block += [{"batchNorm": {}}, {"activation": {"param": "activation"}}]
    has_gpu = torch.cuda.is_available()
    training = {"epochs": 5 if has_gpu else 1, "augment": {"crop": 2, "flip": True}}
    spec = {
        "objectives": [{"metric": "val_accuracy", "direction": "maximize"}],
        "parameters": {"filters": {"int": [4, 16, 4]}, "activation": {"choice": ["relu", "elu"]}},
        "model": {"layers": [*block, *block, {"flatten": {}}, {"dense": {"units": 10}}]},
        "data": {"name": "FashionMNIST"},
        "training": training,
        "search": {"algorithm": "grid"},
    }
    times = []
    for label, size, reuse in ("single", 1, False), ("warm", 1, True), ("packed", 8, False):
        trial = {"pack": size, "reuse": reuse, "resources": {"gpu": int(has_gpu)}}
        budget = {"trials": 8, "parallel": size}
        seconds, accuracy = run_here(experiment("cnns", spec | {"trial": trial, "budget": budget}))
        times.append(seconds)
        where = "GPU" if has_gpu else "CPU"
        figures = (
            f"{seconds:.1f} s, accuracy {accuracy:.4f}, {times[0] / seconds:.2f} times as fast"
        )
        show(f"8 small CNNs on the {where}, {label}", figures)


MEASURES = {"grid": grid, "cluster": cluster, "warm": warm, "pack": pack, "steps": steps}

parser = argparse.ArgumentParser(prog="python -m benchmarks.trainer", description=__doc__)
parser.add_argument("measures", nargs="*", help=f"of {', '.join(MEASURES)}; by default all")
parser.add_argument("--manifest", type=Path, help="the grid of MLPs, for `grid`, `cluster`, `warm`")
parser.add_argument("--ray", metavar="PYTHON", help="an interpreter that has torch and ray[tune]")
arguments = parser.parse_args()
for measure in arguments.measures or MEASURES:
    MEASURES[measure](arguments)
