"""Whether a supernet ranks networks as training them alone does, and whether it saves anything."""

import json
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.stats import spearmanr

from benchmarks.nas import images
from benchmarks.nas.runs import spread

RANKED, DRAWN = 40, 44
# The supernet's epochs and the networks that it scores. A controller makes a step dearer.
METHODS = {"singlePath": (6, 60), "enas": (3, 20), "darts": (2, 1)}


@dataclass(frozen=True)
class Task:
    name: str
    spec: dict
    worst: float  # a network with a higher loss has not learnt
    methods: tuple = tuple(METHODS)

    def run(self, bench, name, epochs=1, **fields):
        """`epochs` are in those of a network that trains alone."""
        training = self.spec["training"]
        training = training | {"epochs": epochs * training["epochs"]}
        return bench.run(f"{self.name}-{name}", self.spec | {"training": training} | fields)

    def architecture(self, trial):
        model = trial["config"]["model"]
        return model.get("choices") or model["layers"][0]["nb201"]["genotype"]


def tasks(bench, options):
    common = {"objectives": [{"metric": "val_loss", "direction": "minimize", "use": "last"}]}
    recipe = {"epochs": 1, "optimizer": {"name": "Adam", "lr": 0.02}, "schedule": "linear"}
    if options.text:
        text = {"path": str(options.text.absolute()), "tokens": "characters", "validation": 0.05}
        module = {
            "model": {"factory": "benchmarks.nas.module:network"},
            "data": text | {"sequenceLength": 32},
            "training": recipe | {"batchSize": 32, "maxSteps": 600, "clipNorm": 1},
        }
        yield Task("module", common | module, worst=3.0)
    cells = {
        "model": {"layers": images.layers(channels=4, cells=5)},
        "data": images.data(bench, samples=15_800, held_out=3000),
        "training": recipe | {"batchSize": 32, "clipNorm": 5},
    }
    yield Task("cells", common | cells, worst=2.0, methods=("singlePath",))


def losses(trials):
    return np.array([trial["metrics"]["val_loss"] for trial in trials])


def ranking(bench, options):
    for task in tasks(bench, options):
        drawn = {"algorithm": "random", "seed": 1000}
        first = task.run(
            bench, "alone-0", search=drawn, budget={"trials": DRAWN, "parallel": bench.jobs}
        )
        first = [t for t in first if t["metrics"]["val_loss"] < task.worst][:RANKED]
        same = drawn | {"seed": 1001, "initial": [trial["decisions"] for trial in first]}
        second = task.run(
            bench, "alone-1", search=same, budget={"trials": len(first), "parallel": bench.jobs}
        )
        truth = (losses(first) + losses(second)) / 2
        noise = np.std(losses(first) - losses(second)) / 2**0.5
        print(
            f"{task.name}: {len(first)} networks, with losses of {truth.min():.3f} to "
            f"{truth.max():.3f} and a deviation of {noise:.3f} between seeds. Two seeds' rankings "
            f"have a Spearman of {spearmanr(losses(first), losses(second))[0]:.2f}.",
            flush=True,
        )
        file = bench.folder / f"{task.name}-alone.json"
        file.write_text(json.dumps([task.architecture(trial) for trial in first]))
        print("| Task | Method | Spearman | Seconds | Its loss | Random search's | Its trials |")
        for method in task.methods:
            search = partial(compare, bench, task, method, file, truth)
            rows = bench.each(search, range(options.seeds))
            columns = map(spread, zip(*rows, strict=True), (2, 0, 3, 3, 0))
            print("|", " | ".join([task.name, method, *columns]), "|", flush=True)


def compare(bench, task, method, file, truth, seed):
    """Both winners are trained again with a fresh seed, so that neither keeps its luck."""
    retrain = {"top": 1, "training": {"epochs": task.spec["training"]["epochs"]}}
    (epochs, trials), name = METHODS[method], f"{method.lower()}-{seed}"
    search = {"algorithm": method, "seed": seed}
    *searched, ours = task.run(
        bench, name, epochs, search=search, budget={"trials": trials}, retrain=retrain
    )
    scored = json.loads(bench.nasop("eval", f"{task.name}-{name}", file, "-o", "json"))
    seconds = sum(trial["seconds"] for trial in searched)
    search, budget = {"algorithm": "random", "seed": seed}, {"duration": f"{round(seconds)}s"}
    *tried, theirs = task.run(
        bench, f"random-{name}", search=search, budget=budget, retrain=retrain
    )
    return spearmanr(losses(scored), truth)[0], seconds, *losses([ours, theirs]), len(tried)
