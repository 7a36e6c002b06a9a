"""How many trials a search needs with the results of related tables, and with misleading ones."""

import math

import numpy as np

from benchmarks.search.common import Options, print_header, print_row
from benchmarks.search.intervals import geometric_mean_of_ratios, interval
from benchmarks.search.tables import FULL_TRIALS, RELATED, load
from nasop import Search

KINDS = "related", "reversed", "shuffled"
MAX_TRIALS = 150


def transfer(options: Options) -> None:
    print_header("Median trials to reach the mark", "Table", "No history", *KINDS)
    needs = {kind: [] for kind in (None, *KINDS)}
    for family in RELATED:
        for name in family:
            others = [options.tables / other for other in family if other != name]
            for kind, runs in needs.items():
                where = {"folder": options.tables / name, "others": others}
                runs.append(options.each_seed(trials_needed, kind=kind, **where))
            print_row(name, *(float(np.median(runs[-1])) for runs in needs.values()))
    ratios = (interval(geometric_mean_of_ratios, needs[kind], needs[None]) for kind in KINDS)
    print_row("times as many", "", *ratios)


def trials_needed(folder, others, kind, seed):
    table, rng, tried = load(folder), np.random.default_rng(seed), set()
    history = [_results(load(other), kind, rng) for other in others] if kind else None
    search, mark = (
        Search(
            table.spec() | {"search": {"seed": seed}, "budget": {"trials": MAX_TRIALS}}, history
        ),
        table.mark(),
    )
    while trial := search.ask():
        tried.add(row := table.row(trial.parameters, without=tried))
        if table.losses[row] <= mark:
            return len(tried)
        search.tell(trial, {table.objective: table.metrics[table.objective][row]})
    return math.inf


def _results(table, kind, rng):
    rows = rng.choice(len(table.losses), FULL_TRIALS, replace=False)
    scores = table.metrics[table.objective][rows]
    scores = {"related": scores, "reversed": -scores, "shuffled": rng.permutation(scores)}[kind]
    return [
        {"parameters": table.config(row), "metrics": {table.objective: score}}
        for row, score in zip(rows, scores, strict=True)
    ]
