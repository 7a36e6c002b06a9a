"""Small NAS-Bench-201 networks on a part of Fashion-MNIST."""

import json
from statistics import median

import numpy as np

from benchmarks.nas.runs import spread
from nasop.api.spec import Data
from nasop_trial.data import load_dataset
from tests.testbed import tools

SAMPLES, HELD_OUT = 5000, 1000


def data(bench, samples=SAMPLES, held_out=HELD_OUT):
    file = bench.folder / f"fashion-{samples}.npz"
    if not file.exists():
        train = load_dataset(Data(name="FashionMNIST", path=str(tools.fashion_mnist()))).train
        np.savez(file, x_train=halved(train.inputs[:samples]), y_train=train.targets[:samples])
    known = {"shape": [1, 14, 14], "outputs": 10, "task": "classification"}
    return {"path": str(file), "validation": held_out, **known}


def layers(channels=8, cells=1):
    body = {"nb201": {"cells": cells, "channels": channels}}
    return [body, {"globalAvgPool": {}}, {"dense": {"units": 10}}]


def search(bench, epochs, **fields):
    optimizer = {"name": "SGD", "lr": 0.1, "momentum": 0.9, "weightDecay": 3e-4}
    recipe = {"batchSize": 64, "optimizer": optimizer, "schedule": "cosine", "clipNorm": 5}
    return {
        "objectives": [{"metric": "val_accuracy", "direction": "maximize"}],
        "model": {"layers": layers()},
        "data": data(bench),
        "training": recipe | {"epochs": epochs},
        **fields,
    }


def halved(images):
    return images.reshape(-1, 1, 14, 2, 14, 2).mean((3, 5)).round().astype(np.uint8)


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
    by_seed = bench.each(compare, range(options.seeds))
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
