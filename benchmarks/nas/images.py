"""Small NAS-Bench-201 networks on a part of Fashion-MNIST."""

import json
from itertools import product
from statistics import median

import numpy as np
from scipy.stats import kendalltau, spearmanr

from benchmarks.nas.runs import spread, two_at_a_time
from nasop.api.spec import Data
from nasop_trial.data import load_dataset, load_test

SAMPLES, HELD_OUT = 5000, 1000
FULL_EPOCHS, SHORT_EPOCHS = 12, 4
RANKED = 30
# The algorithm, its settings, the supernet's epochs, and how many cells it then scores.
METHODS = {
    "softmax": ("darts", {"learningRate": 3e-3}, 12, 1),
    "gumbel": ("darts", {"learningRate": 3e-3, "mixing": "gumbel"}, 12, 1),
    "enas": ("enas", {}, 50, 20),
    "single-path": ("singlePath", {}, 40, 60),
}


def search(bench, epochs, **fields):
    file = bench.folder / "fashion.npz"
    if not file.exists():
        data = Data(name="FashionMNIST")
        train, test = load_dataset(data).train, load_test(data)
        np.savez(
            file,
            x_train=halved(train.inputs[:SAMPLES]),
            y_train=train.targets[:SAMPLES],
            x_test=halved(test.inputs),
            y_test=test.targets,
        )
    known = {"shape": [1, 14, 14], "outputs": 10, "task": "classification"}
    layers = [
        {"nb201": {"cells": 1, "channels": 8}},
        {"globalAvgPool": {}},
        {"dense": {"units": 10}},
    ]
    optimizer = {"name": "SGD", "lr": 0.1, "momentum": 0.9, "weightDecay": 3e-4}
    recipe = {"batchSize": 64, "optimizer": optimizer, "schedule": "cosine", "clipNorm": 5}
    return {
        "objectives": [{"metric": "val_accuracy", "direction": "maximize"}],
        "model": {"layers": layers},
        "data": {"path": str(file), "validation": HELD_OUT, **known},
        "training": recipe | {"epochs": epochs},
        **fields,
    }


def halved(images):
    return images.reshape(-1, 1, 14, 2, 14, 2).mean((3, 5)).round().astype(np.uint8)


def one_shot(bench, options):
    retrain = {"training": {"epochs": FULL_EPOCHS}}
    drawn = {"algorithm": "random", "seed": 1000}
    pool = search(bench, FULL_EPOCHS, search=drawn, budget={"trials": RANKED, "parallel": 2})
    alone = bench.run("alone", pool)
    file = bench.folder / "alone.yaml"
    file.write_text(
        json.dumps([t["config"]["model"]["layers"][0]["nb201"]["genotype"] for t in alone])
    )
    truth = [trial["metrics"]["val_accuracy"] for trial in alone]

    def compare(case):
        name, seed = case
        algorithm, settings, epochs, scored = METHODS[name]
        method = {"algorithm": algorithm, "settings": settings, "seed": seed}
        spec = search(bench, epochs, search=method, budget={"trials": scored}, retrain=retrain)
        *searched, ours = bench.run(f"{name}-{seed}", spec)
        cost = sum(trial["seconds"] for trial in searched)
        drawn, budget = {"algorithm": "random", "seed": seed}, {"duration": f"{round(cost)}s"}
        spec = search(bench, SHORT_EPOCHS, search=drawn, budget=budget, retrain=retrain)
        *tried, theirs = bench.run(f"random-{name}-{seed}", spec)
        shared = json.loads(bench.nasop("eval", f"{name}-{seed}", file, "-o", "json"))
        guess = [each["metrics"]["val_accuracy"] for each in shared]
        accuracies = (100 * trial["testMetrics"]["test_accuracy"] for trial in (ours, theirs))
        return (
            cost,
            *accuracies,
            len(tried),
            spearmanr(guess, truth)[0],
            kendalltau(guess, truth)[0],
        )

    print(f"{RANKED} random cells, trained alone: {min(truth):.3f} to {max(truth):.3f}")
    print(
        "| Method | Seconds | Retrained, % | Random search, % | Its trials | Spearman | Kendall |"
    )
    cases = list(product(METHODS, range(options.seeds)))
    results = dict(zip(cases, two_at_a_time(compare, cases), strict=True))
    for name in METHODS:
        columns = zip(*(results[name, seed] for seed in range(options.seeds)), strict=True)
        print("|", " | ".join([name, *map(spread, columns, (0, 2, 2, 0, 2, 2))]), "|", flush=True)


def inheritance(bench, options):
    """Each child is trained again from scratch, and its best accuracy then is the mark."""
    population, children, epochs = 4, 8, 8

    def curves(name, trials):
        for trial in trials:
            lines = (
                bench.folder / f"runs/default/{name}/1/records/{trial['tag']}/metrics.jsonl"
            ).open()
            with lines:
                yield [json.loads(line)["metrics"]["val_accuracy"] for line in lines]

    def compare(seed):
        settings = {"population": population, "tournament": 2, "inherit": True}
        method = {"algorithm": "evolution", "settings": settings, "seed": seed}
        spec = search(bench, epochs, search=method, budget={"trials": population + children})
        inheriting = bench.run(f"inheriting-{seed}", spec)[population:]
        same = {
            "algorithm": "random",
            "seed": seed,
            "initial": [t["decisions"] for t in inheriting],
        }
        spec = search(bench, epochs, search=same, budget={"trials": children})
        anew = bench.run(f"anew-{seed}", spec)
        rows = []
        for inherited, fresh in zip(
            curves(f"inheriting-{seed}", inheriting), curves(f"anew-{seed}", anew), strict=True
        ):
            reached = next((i for i, score in enumerate(inherited, 1) if score >= max(fresh)), None)
            rows.append((fresh.index(max(fresh)) + 1, reached, inherited, fresh))
        return rows

    search(bench, 1)  # writes the data, before two threads would
    by_seed = two_at_a_time(compare, range(options.seeds))
    saved = [
        np.mean([own - (reached or epochs) for own, reached, _, _ in rows]) for rows in by_seed
    ]
    rows = [row for rows in by_seed for row in rows]
    print(f"Epochs saved of {epochs}: {spread(saved, 1)}")
    print(
        f"Children that never reach the mark: {sum(row[1] is None for row in rows)} of {len(rows)}"
    )
    for label, column in ("inherited", 2), ("from scratch", 3):
        first, best = (
            median(100 * pick(row[column]) for row in rows) for pick in (lambda c: c[0], max)
        )
        print(
            f"Median accuracy {label}: {first:.1f}% after one epoch, {best:.1f}% at best",
            flush=True,
        )
