"""Measures that need no table: continuous and conditional spaces, and the time to suggest."""

import math
import time
from collections import deque
from statistics import fmean, median

from benchmarks.search.common import Options, print_header, print_row
from benchmarks.search.tables import load
from nasop import Search
from nasop.api.one_shot import ONE_SHOT
from nasop.api.spec import Spec
from nasop.engine.validation import problem_of
from nasop.search import SEARCHERS, Observation, make_searcher
from nasop.search.random import RandomSearcher
from nasop.space import Space

MINIMIZE = {"objectives": [{"metric": "loss", "direction": "minimize"}]}
TRIALS, IN_FLIGHT, SEEDS = 200, 4, 20


def _sphere(p: dict) -> float:
    return sum((x - 0.2) ** 2 for x in p.values())


def _rosenbrock(p: dict) -> float:
    x = [p[name] for name in sorted(p)]
    return sum(100 * (x[i + 1] - x[i] ** 2) ** 2 + (1 - x[i]) ** 2 for i in range(len(x) - 1))


def _network(p: dict) -> float:
    """Best at 0, with three layers of 64 units and SGD, whose good rates are the narrower range."""
    rate, units = math.log10(p["optimizer"]["lr"]), p["units"]
    if "momentum" in p["optimizer"]:
        misfit = (rate + 1.5) ** 2 + (p["optimizer"]["momentum"] - 0.9) ** 2
    else:
        misfit = 0.1 + (rate + 3) ** 2 / 4
    return misfit + abs(len(units) - 3) / 10 + fmean(math.log2(u / 64) ** 2 for u in units) / 10


_RATE = {"lr": {"logUniform": [1e-5, 1]}}
FUNCTIONS = {
    "sphere": (_sphere, {f"x{i}": {"uniform": [-1, 1]} for i in range(5)}),
    "Rosenbrock": (_rosenbrock, {f"x{i}": {"uniform": [-2, 2]} for i in range(4)}),
    "conditional": (
        _network,
        {
            "optimizer": {"choice": [_RATE, _RATE | {"momentum": {"uniform": [0, 1]}}]},
            "units": {"list": {"length": {"int": [1, 5]}, "of": {"logInt": [8, 512]}}},
        },
    ),
}


def functions(options: Options) -> None:
    seeds = min(SEEDS, options.seeds)
    title = f"Median best of {TRIALS} trials, {IN_FLIGHT} in flight, {seeds} seeds"
    print_header(title, "Searcher", *FUNCTIONS)
    for algorithm in sorted(SEARCHERS.keys() - ONE_SHOT - {"grid"}):
        bests = (options.each_seed(_best, seeds, name=n, algorithm=algorithm) for n in FUNCTIONS)
        print_row(f"`{algorithm}`", *map(median, bests))


def sphere(options: Options) -> None:
    """ZOOpt's own SRACOS has a median of 0.008 here."""
    print_header(f"Median best on the sphere, {SEEDS} seeds", "Searcher", "Best")
    for algorithm in "sracos", "random":
        bests = options.each_seed(_best, SEEDS, name="sphere", algorithm=algorithm)
        print_row(f"`{algorithm}`", median(bests))


def _best(name: str, algorithm: str, seed: int) -> float:
    function, parameters = FUNCTIONS[name]
    budget = {"trials": TRIALS, "parallel": IN_FLIGHT}
    settings = {"algorithm": algorithm, "seed": seed}
    search = Search(MINIMIZE | {"parameters": parameters, "search": settings, "budget": budget})
    running = deque(search.ask() for _ in range(IN_FLIGHT))
    while trial := running.popleft():
        search.tell(trial, {"loss": function(trial.parameters)})
        running.append(search.ask())
    return search.best.metrics["loss"]


def suggestion_time(options: Options) -> None:
    """Over 100 suggestions in a row, so that the occasional tuning of the model is counted."""
    sizes, count = (200, 10_000), 100
    print_header("Mean milliseconds a suggestion", "Space", *(f"At {n:,} trials" for n in sizes))
    table = load(options.tables / "fcnet_protein")
    spaces = {"fcnet_protein": (lambda p: table.losses[table.row(p)], table.spec()["parameters"])}
    for name, (function, parameters) in (spaces | FUNCTIONS).items():
        cells = []
        for size in sizes:
            spec = Spec.model_validate(MINIMIZE | {"parameters": parameters})
            cells.append(_seconds(spec, function, range(size - count // 2, size + count // 2)))
        print_row(name, *(1000 * seconds / count for seconds in cells))


def _seconds(spec: Spec, function, timed: range) -> float:
    problem = problem_of(spec, Space(spec))
    searcher, seconds = make_searcher(problem), 0.0
    filler = RandomSearcher(problem)
    for number in range(timed.stop):
        began = time.perf_counter()
        # The first of its own takes in the whole history, as after a restart.
        candidate = (searcher if number >= timed.start - 1 else filler).ask(number)
        seconds += (time.perf_counter() - began) * (number in timed)
        result = {"state": "succeeded", "losses": (function(candidate.parameters),)}
        searcher.tell(Observation(number=number, decisions=candidate.decisions, **result))
    return seconds
