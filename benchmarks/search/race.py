"""One search on a table of curves, until a step reaches the mark of 100 full random trials.

A tuner has `ask`, `report` and `tell` as `nasop.Search` has them.
"""

import heapq
import math
from itertools import count

import numpy as np

from benchmarks.search.tables import FULL_TRIALS, Table


def full_cost(table: Table) -> float:
    """The steps of 100 full trials."""
    return FULL_TRIALS * np.mean([len(table.curve(row)) for row in range(len(table.losses))])


def race(table, tuner, limit, parallel=1, resume_cost=0, in_seconds=False, is_blind=False):
    """What it has spent by then, in steps or seconds, on all slots. Infinite past `limit`."""
    mark, rows, tried, running, order = table.mark(), {}, set(), [], count()
    now = spent = 0.0

    def begin(trial, step, extra=0):
        row, cost = rows[trial.number], 1.0
        if in_seconds:
            before = table.metrics[f"seconds@{step}"][row] if step else 0
            cost = table.metrics[f"seconds@{step + 1}"][row] - before
        heapq.heappush(running, (now + cost + extra, next(order), trial, step, cost + extra))

    while spent < limit:
        while len(running) < parallel and (trial := tuner.ask()):
            if trial.number not in rows:
                rows[trial.number] = table.row(trial.parameters, without=tried)
                tried.add(rows[trial.number])
            if trial.step < len(table.curve(rows[trial.number])):
                begin(trial, trial.step, resume_cost if trial.step else 0)
            else:  # it was paused at a step that turns out to be its last
                tuner.tell(trial)
        if not running:
            break
        now, _, trial, step, cost = heapq.heappop(running)
        curve, spent = table.curve(rows[trial.number]), spent + cost
        if table.sign * curve[step] <= mark:
            return spent
        if tuner.report(trial, {table.objective: curve[step]}, seconds=1 if is_blind else cost):
            if step + 1 < len(curve):
                begin(trial, step + 1)
            else:
                tuner.tell(trial)
    return math.inf
