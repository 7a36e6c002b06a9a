"""Whether a supernet ranks networks as training them alone does, and whether it saves anything."""

import json
from dataclasses import dataclass

import numpy as np
from scipy.stats import spearmanr

from benchmarks.nas import images
from benchmarks.nas.runs import spread

RANKED, DRAWN = 40, 48
SUPERNET_EPOCHS, SCORED, FINALISTS = 6, 60, 1


@dataclass(frozen=True)
class Task:
    name: str
    spec: dict
    worst: float  # a network with a higher loss has not learnt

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
        "model": {"layers": images.layers(channels=4)},
        "data": images.data(bench, samples=35_000, held_out=5000),
        "training": recipe | {"batchSize": 64, "clipNorm": 5},
    }
    yield Task("cells", common | cells, worst=2.0)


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
        rows = bench.each(
            lambda seed, task=task, file=file, truth=truth: compare(bench, task, seed, file, truth),
            range(options.seeds),
        )
        print("| Task | Spearman | Seconds | One-shot's loss | Random search's | Its trials |")
        columns = map(spread, zip(*rows, strict=True), (2, 0, 3, 3, 0))
        print("|", " | ".join([task.name, *columns]), "|", flush=True)


def compare(bench, task, seed, file, truth):
    """Both winners are trained again with a fresh seed, so that neither keeps its luck."""
    retrain = {"top": FINALISTS, "training": {"epochs": task.spec["training"]["epochs"]}}
    search, name = {"algorithm": "singlePath", "seed": seed}, f"single-path-{seed}"
    *searched, ours = task.run(
        bench, name, SUPERNET_EPOCHS, search=search, budget={"trials": SCORED}, retrain=retrain
    )
    scored = json.loads(bench.nasop("eval", f"{task.name}-{name}", file, "-o", "json"))
    seconds = sum(trial["seconds"] for trial in searched)
    search, budget = {"algorithm": "random", "seed": seed}, {"duration": f"{round(seconds)}s"}
    *tried, theirs = task.run(
        bench, f"random-{seed}", search=search, budget=budget, retrain=retrain
    )
    return spearmanr(losses(scored), truth)[0], seconds, *losses([ours, theirs]), len(tried)
