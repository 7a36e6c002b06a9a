"""How often the importance and the advice are right: `python -m benchmarks.advice [PART ...]`.

Real searchers search made-up functions whose answer is known. docs/advice.md has the last results.
"""

import argparse
import random
import statistics
import time
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.search.tables import load
from nasop.results import advise, find_run, importance
from nasop.store.memory import MemoryStore
from tests.large_run import write_run
from tests.searches import KNOWN, search

ALGORITHMS = "random", "tpe", "auto"
GRIDS = "fcnet_protein", "mlp_segment", "nb201_cifar10", "nb_macro"
UNIT = {"uniform": [2, 3]}  # away from 0 and 1, where a range may have to end


def errors(found, exact):
    largest = [max(abs(own.get(k, 0) - v) for k, v in exact.items()) for own in found if own]
    spread = f"{statistics.median(largest):.2f} {max(largest):.2f}" if largest else "-"
    return f"{spread}; told {len(largest)}/{len(found)}"


def errors_of_importance(seeds):
    print("The largest error of a share, as the median and the worst over searches")
    for (name, known), trials in product(KNOWN.items(), (30, 100)):
        runs = (
            search(known.function, known.parameters, trials, *each)
            for each in product(ALGORITHMS, seeds)
        )
        found = [importance(run).shares for run in runs]
        print(f"  {name}, {trials} trials: {errors(found, known.shares)}")
    runs = (
        search(lambda **_: 0.0, dict.fromkeys("abcd", UNIT), trials, algorithm, seed, noise=1)
        for trials, algorithm, seed in product((30, 100), ALGORITHMS, seeds)
    )
    told = [bool(importance(run).shares) for run in runs]
    print(f"  pure noise: told {sum(told)}/{len(told)}")


def errors_on_tables(seeds, folder):
    """A table that holds a whole grid has exact shares."""
    print("The largest error of a share after 100 trials, as the median and the worst")
    for name in GRIDS:
        table = load(folder / name)
        parameters = table.spec()["parameters"]

        def loss(table=table, **values):
            return float(table.losses[table.row(values)])

        runs = (search(loss, parameters, 100, *each) for each in product(ALGORITHMS, seeds))
        found = [importance(run).shares for run in runs]
        capped = table.losses.clip(max=np.quantile(table.losses, 0.99))
        print(f"  {name}: {errors(found, exact_shares(table, table.losses))}")
        print(f"    with its worst 1% capped: {errors(found, exact_shares(table, capped))}")


def exact_shares(table, losses):
    """A decision's total effect is the variance that is left once all others are fixed."""
    frame = pd.DataFrame(map(table.config, range(len(table.losses))))
    assert len(frame) == frame.nunique().prod(), "it is no whole grid"
    losses = pd.Series(losses)
    totals = {
        name: losses.groupby([frame[other] for other in frame if other != name]).var(ddof=0).mean()
        for name in frame
    }
    return {name: total / sum(totals.values()) for name, total in totals.items()}


def bowl(seed, centre_of_first=None):
    """Two to five decisions that matter unequally, and as many idle ones. It is about 1 deep."""
    rng = random.Random(f"bowl {seed}")
    count = rng.randint(2, 5)
    centres = [rng.uniform(2.15, 2.85) for _ in range(count)]
    centres[0] = centre_of_first or centres[0]
    weights = [1, *(10 ** rng.uniform(-1, 0.5) for _ in range(count - 1))]

    def function(**values):
        terms = enumerate(zip(weights, centres, strict=True))
        return 1 + sum(weight * (values[f"x{i}"] - centre) ** 2 for i, (weight, centre) in terms)

    return function, {f"x{i}": UNIT for i in range(2 * count)}


def searches(seeds, sizes=(30, 100)):
    """Each has a function and a noise of its own."""
    for trials, algorithm in product(sizes, ALGORITHMS):
        for seed in seeds:
            own = seed * 100 + trials + ALGORITHMS.index(algorithm)
            yield trials, algorithm, own, (0, 0.01, 0.05)[seed % 3]


def messages(run, kind):
    return [each.message for each in advise(run) if each.kind == kind]


def tally(title, found):
    """`found` has a flag for each search, with its size and its searcher."""
    keys = dict.fromkeys(key for key, _ in found)
    cells = (f"{a} {n}: {sum(flag for key, flag in found if key == (n, a))}" for n, a in keys)
    print(f"{title}: {sum(flag for _, flag in found)}/{len(found)} ({', '.join(cells)})")


def range_ends(seeds):
    wrong, right = [], []
    for trials, algorithm, seed, noise in searches(seeds):
        run = search(*bowl(seed), trials, algorithm, seed, noise)
        wrong.append(((trials, algorithm), bool(messages(run, "RangeEnd"))))
        run = search(*bowl(seed, 3.3), trials, algorithm, seed, noise)
        found = any("x0 lie at the upper" in each for each in messages(run, "RangeEnd"))
        right.append(((trials, algorithm), found))
    tally("Range end, with every optimum inside", wrong)
    tally("Range end, with one optimum outside", right)


def failing_parts(seeds):
    rules = {
        "a fifth at random": lambda rng, number, values: rng.random() < 0.2,
        "ten early trials": lambda rng, number, values: 2 <= number < 12,
        "a quarter of a range": lambda rng, number, values: values["x1"] > 2.75,
    }
    for title, fails in rules.items():
        any_part, others = [], []
        for trials, algorithm, seed, noise in searches(seeds):
            function, parameters = bowl(seed)
            run = search(function, parameters, trials, algorithm, seed, noise, fails=fails)
            found = messages(run, "FailingPart")
            any_part.append(((trials, algorithm), bool(found)))
            others += [each for each in found if "x1 above" not in each]
        tally(f"Failing part, when {title} fail", any_part)
        print(f"  other parts than the top of x1: {len(others)}")


def plateaus(seeds):
    """A search is judged half-way, and the second half shows whether it had stopped improving."""
    gains = {True: [], False: []}
    for trials, algorithm, seed, noise in searches(seeds, sizes=(120, 200)):
        function, parameters = bowl(seed)
        run = search(function, parameters, trials, algorithm, seed, noise)
        state, half = run.state, trials // 2
        truths = [function(**trial.parameters) for trial in state.trials]
        scores = [trial.metrics["loss"] for trial in state.trials]
        first, last = (truths[scores.index(min(scores[:count]))] for count in (half, trials))
        stages = state.stages | {"search": replace(state.stages["search"], configs=[*range(half)])}
        wait = half - 1 - scores.index(min(scores[:half]))
        halfway = replace(run, state=replace(state, stages=stages, without_gain=wait))
        is_told = bool(messages(halfway, "Plateau"))
        gains[is_told].append((first - last) / (statistics.median(truths[:10]) - 1))
    for is_told, found in gains.items():
        title = "Plateau" if is_told else "No plateau"
        much = sum(gain > 0.05 for gain in found)
        print(f"{title}: {len(found)}; twice the trials gained over 5% of the depth in {much}")


def speed(_):
    write_run(root := MemoryStore(), "big", 10_000)
    run = find_run(root, "default", "big")
    for call in importance, advise:
        times = []
        for _ in range(4):
            began = time.process_time()
            call(run)
            times.append(time.process_time() - began)
        print(f"{call.__name__}, 10,000 trials: {times[0]:.2f} s, and then {min(times):.2f} s")


PARTS = {
    "speed": speed,
    "importance": errors_of_importance,
    "ends": range_ends,
    "failures": failing_parts,
    "plateaus": plateaus,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--seeds", type=int, default=6, help="searches of each kind")
    parser.add_argument("--first-seed", type=int, default=30, help="lower ones served development")
    parser.add_argument("--tables", type=Path, help="measure only the importance, on these")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)}")
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    if options.tables:
        errors_on_tables(seeds, options.tables)
        return
    for name in options.parts or PARTS:
        PARTS[name](seeds)


if __name__ == "__main__":
    main()
