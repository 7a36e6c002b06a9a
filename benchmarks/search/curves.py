"""How much training `scheduler.algorithm: auto` saves, beside other tuners."""

import os
import sys
import tempfile
import time
from pathlib import Path

import joblib
import numpy as np

from benchmarks.search.common import Options, print_header, print_row
from benchmarks.search.intervals import geometric_mean, geometric_mean_of_ratios, interval
from benchmarks.search.race import full_cost, race
from benchmarks.search.tables import WITH_CURVES, load
from nasop import Search
from tests.release.pinned import unpack_wheel
from tests.testbed.processes import run

# A search that has not got there with this saving is ended, and counts as if it had. That favours
# the peers, which it happens to more often.
LEAST_SAVING = 4
OURS = {
    "`auto`": {},
    "without `pause`": {"pause": False},
    "8 in flight": {"parallel": 8, "resume_cost": 1},
}


def curves(options: Options) -> None:
    with tempfile.TemporaryDirectory() as released:
        unpack_wheel(released)
        peers = {
            "random, ASHA": (sys.executable, {}, "WithAsha", "random"),
            "0.1.0's `auto`, ASHA": (sys.executable, {"PYTHONPATH": released}, "WithAsha", "auto"),
            "Optuna": (sys.executable, {}, "Optuna"),
        }
        for name in ["ASHACQR", "ASHABORE", "BOHB"] if options.syne_tune else []:
            peers[f"Syne Tune's {name}"] = (options.syne_tune, {}, "SyneTune", name)
        savings = {}
        print_header("Times fewer steps", "Tuner", *WITH_CURVES, "Geometric mean", "`auto` over it")
        for name, how in (OURS | peers).items():
            savings[name] = _savings(options, name in OURS, how)
            ratio = interval(geometric_mean_of_ratios, savings["`auto`"], savings[name])
            medians = np.median(savings[name], axis=1)
            print_row(name, *medians, interval(geometric_mean, savings[name]), ratio)


def _savings(options: Options, is_ours: bool, how) -> np.ndarray:
    folders = [options.tables / name for name in WITH_CURVES]
    fulls = np.array([full_cost(load(folder)) for folder in folders])
    limits = fulls / LEAST_SAVING
    if is_ours:
        runs = (
            options.each_seed(_ours, folder=f, limit=n, **how)
            for f, n in zip(folders, limits, strict=True)
        )
    else:
        calls = (
            joblib.delayed(_peer)(f, options.seeds, n, *how)
            for f, n in zip(folders, limits, strict=True)
        )
        runs = joblib.Parallel(options.jobs, prefer="threads")(calls)
    return np.maximum(fulls[:, None] / np.array(list(runs)), LEAST_SAVING)


def _peer(folder: Path, seeds: int, limit: float, python: str, env: dict, *tuner: str) -> list:
    words = folder, ",".join(map(str, range(seeds))), limit, *tuner
    env = os.environ | env | {"OMP_NUM_THREADS": "1"}
    printed = run(python, "-m", "benchmarks.search.peer", *words, env=env, timeout=None).stdout
    return list(map(float, printed.split()))


def _search(table, seed: int, pause: bool = True) -> Search:
    scheduler = {"algorithm": "auto", "maxSteps": table.about["curve"]["steps"], "pause": pause}
    budget = {"trials": len(table.losses)}
    return Search(
        table.spec() | {"search": {"seed": seed}, "scheduler": scheduler, "budget": budget}
    )


def _ours(folder: Path, seed: int, limit: float, pause: bool = True, **how) -> float:
    return race(load(folder), _search(load(folder), seed, pause), limit, **how)


def cost(options: Options) -> None:
    print_header("Median seconds on lcbench_blood", "Told the seconds", "Blind to them", "Ratio")
    where = {"folder": options.tables / "lcbench_blood", "limit": 3000, "in_seconds": True}
    told, blind = (options.each_seed(_ours, is_blind=b, **where) for b in (False, True))
    medians = (interval(geometric_mean, sample) for sample in (told, blind))
    print_row(*medians, interval(geometric_mean_of_ratios, blind, told))


def decision_time(options: Options) -> None:
    """`ask` holds the forecast and the suggestion, which the engine runs on threads."""
    table = load(options.tables / "lcbench_blood")
    search, times, trial = _search(table, 0), {"ask": [], "report": []}, None

    def timed(name, *arguments):
        began = time.perf_counter()
        answer = getattr(search, name)(*arguments)
        if trial and trial.number >= 950:
            times[name].append(1000 * (time.perf_counter() - began))
        return answer

    while (trial := timed("ask")).number < 1050:
        curve = table.curve(table.row(trial.parameters))[trial.step :]
        if all(timed("report", trial, {table.objective: value}, 1) for value in curve):
            search.tell(trial)
    print_header("Milliseconds with 1,000 trials", "Call", "Mean", "p95")
    for name, values in times.items():
        print_row(f"`{name}`", np.mean(values), np.quantile(values, 0.95))
