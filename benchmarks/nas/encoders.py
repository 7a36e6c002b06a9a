"""A pretrained encoder made to fit a latency, beside other ways to make it faster."""

import json
import time
from collections import defaultdict
from statistics import fmean, median

import numpy as np
from matplotlib.figure import Figure

from benchmarks.nas import intents
from benchmarks.nas.runs import spread
from nasop_trial.export import open_session

MODEL, LAYERS, HEADS, UNITS = "sentence-transformers/all-MiniLM-L6-v2", 6, 12, 1536
SCORED, FINALIST_EPOCHS = 40, 3
# About what the elastic epoch, the scoring and the finalist cost, in a third-size one's epochs.
BASELINE_EPOCHS, RANDOM_NETWORKS = 8, 5
MARGIN = 0.05  # of a limit, for the cost model's error
MIXED = {"precision": "bfloat16"}
DISTILLING = MIXED | {"optimizer": {"lr": 4e-4}}
FULL, OURS = "the full model", "`elastic`"


def network(depth=LAYERS, heads=HEADS, units=UNITS):
    sizes = {"heads": heads, "units": units}
    return {"depth": depth} | {f"{k}{i}": n for i in range(depth) for k, n in sizes.items()}


class Study:
    """The runs of one seed. All that distil have one teacher, which is the full model."""

    def __init__(self, bench, options, seed, labels, epochs):
        self._bench, self._seed = bench, seed
        self._prefix, self.delivered = f"{'ten' if labels else 'all'}-{seed}", {}
        self._spec = {
            "objectives": [{"metric": "val_accuracy", "direction": "maximize"}],
            "model": {"pretrained": MODEL},
            "data": intents.data(options.intents, bench.folder, seed, labels),
            "training": {"epochs": epochs} | MIXED,
            "checkpoints": {"keepTop": 1},
        }
        self._timed = {"hardware": {"table": {"name": "encoder-profile"}, "finalists": 0}}
        # Its finalist is the full model at a learning rate of 0, which is only there to be tested.
        still = {"epochs": 1, "maxSteps": 1, "optimizer": {"lr": 0}}
        full = self._elastic("teacher", {"elasticEpochs": 0}, still, points=[network()])
        self._full_latency = self._deliver((FULL, 1), "teacher", full)["metrics"]["latency"]

    def ours(self, *divisors):
        """The first search trains the supernet, and the others use it too."""
        for index, divisor in enumerate(divisors):
            name, origin = f"ours-{divisor}", f"ours-{divisors[0]}" if index else "teacher"
            recipe, fields = {"epochs": FINALIST_EPOCHS}, self._limit(divisor) | self._load(origin)
            trials = self._elastic(name, {"frozen": bool(index)}, recipe, **fields)
            self._deliver((OURS, divisor), name, trials)

    def baselines(self):
        """Each at a third of the latency."""
        search = {"algorithm": "random", "seed": self._seed, "initial": [network(depth=2)]}
        longer = {"epochs": 30} | MIXED  # on the labels alone, more does not help
        trials = self._run("first", search=search, budget={"trials": 1}, training=longer)
        self._deliver(("dropping the last layers", 3), "first", trials)
        recipe, teacher = {"epochs": BASELINE_EPOCHS}, self._load("teacher")
        fixed = {
            "dropping the least important layers, distilled": network(depth=2),
            "uniform slimming, distilled": network(heads=4, units=384),
        }
        for index, (title, point) in enumerate(fixed.items()):
            trials = self._elastic(f"fixed-{index}", {"frozen": True}, recipe, [point], **teacher)
            self._deliver((title, 3), f"fixed-{index}", trials)
        start = {"load": teacher["load"] | {"trial": 0}, "training": {"epochs": 1} | DISTILLING}
        drawn = {"algorithm": "random", "seed": self._seed}
        fields = start | self._timed | self._limit(3) | {"budget": {"trials": RANDOM_NETWORKS}}
        trials = self._run("random", search=drawn, **fields)
        best = max(trials, key=lambda trial: trial["metrics"]["val_accuracy"])
        recipe = {"epochs": FINALIST_EPOCHS}
        trials = self._elastic("best", {"frozen": True}, recipe, [best["decisions"]], **teacher)
        self._deliver(("random search, distilled", 3), "best", trials)

    def _elastic(self, name, settings, recipe, points=(), **fields):
        search = {"algorithm": "elastic", "settings": settings, "seed": self._seed}
        stages = {
            "search": search | {"initial": [*points]},
            "budget": {"trials": len(points) or SCORED},
            "retrain": {"top": 1, "training": DISTILLING | recipe},
        }
        return self._run(name, **stages | self._timed | fields)

    def _run(self, name, **fields):
        return self._bench.run(f"{self._prefix}-{name}", self._spec | fields)

    def _load(self, name):
        return {"load": {"name": f"{self._prefix}-{name}"}}

    def _limit(self, divisor):
        most = (1 - MARGIN) * self._full_latency / divisor
        return {"constraints": [{"metric": "latency", "max": most}]}

    def _deliver(self, key, name, trials):
        if not (folder := self._bench.folder / f"{self._prefix}-{name}-export").exists():
            self._bench.nasop("export", f"{self._prefix}-{name}", "--to", folder)
        accuracy, seconds = (
            trials[-1]["testMetrics"]["test_accuracy"],
            sum(t["seconds"] for t in trials),
        )
        self.delivered[key] = folder / "model.onnx", 100 * accuracy, seconds
        print(
            self._prefix,
            *key,
            f"{accuracy:.4f} {seconds:.0f}s",
            json.dumps(trials[-1]["decisions"]),
            flush=True,
        )
        return trials[-1]


def profile(bench, options):
    """While nothing else runs."""
    spec = {
        "objectives": [{"metric": "val_accuracy", "direction": "maximize"}],
        "model": {"pretrained": MODEL},
        "data": intents.data(options.intents, bench.folder, 0),
        "hardware": {"networks": 40, "profileOnly": True},
    }
    bench.run("encoder-profile", spec)


def latencies(files, rounds=300):
    """Milliseconds for one text of 32 tokens on one thread. The files take turns."""
    sessions = [open_session(file, threads=1) for file in files]
    inputs = {"input_ids": np.arange(1000, 1032)[None], "attention_mask": np.ones((1, 32), int)}
    times = [[] for _ in sessions]
    for _ in range(rounds):
        for session, own in zip(sessions, times, strict=True):
            for _ in range(3):  # the first ones bring its weights back into the cache
                began = time.perf_counter()
                session.run(None, inputs)
            own.append(1000 * (time.perf_counter() - began))
    return [median(own) for own in times]


def ten_labels(bench, options):
    def study(seed):
        made = Study(bench, options, seed, labels=10, epochs=6)
        made.ours(3, 2)
        made.baselines()
        return made

    profile(bench, options)
    rows = report(bench.each(study, range(options.seeds)))
    draw(rows, bench.folder / "encoder-front.svg")


def all_labels(bench, options):
    def study(seed):
        (made := Study(bench, options, seed, labels=None, epochs=4)).ours(3)
        return made

    profile(bench, options)
    report(bench.each(study, range(options.seeds)))


def report(studies):
    rows = defaultdict(list)
    for delivered in (study.delivered for study in studies):
        times = latencies([file for file, _, _ in delivered.values()])
        for (key, (_, accuracy, seconds)), taken in zip(delivered.items(), times, strict=True):
            rows[key].append((taken, taken / times[0], accuracy, seconds))
    print("| Method | Limit | ms | Share of the latency | Test accuracy, % | Seconds |")
    for (title, divisor), values in rows.items():
        columns = map(spread, zip(*values, strict=True), (2, 2, 1, 0))
        print("|", " | ".join([title, f"1/{divisor}", *columns]), "|", flush=True)
    return rows


def draw(rows, file):
    figure = Figure(figsize=(7, 3.6), layout="constrained")
    panel, lines = figure.subplots(), defaultdict(list)
    for (title, _), values in rows.items():
        point = fmean(value[0] for value in values), fmean(value[2] for value in values)
        lines["nasop" if title in (FULL, OURS) else title].append(point)
    for (title, points), marker in zip(lines.items(), "os^vD", strict=True):
        style = "-" if len(points) > 1 else ""
        panel.plot(*zip(*sorted(points), strict=True), marker + style, label=title)
    panel.annotate(FULL, max(lines["nasop"]), (0, -14), textcoords="offset points", ha="right")
    panel.set(xlabel="latency, ms", ylabel="test accuracy, %", xlim=0)
    panel.grid(alpha=0.3)
    panel.legend(loc="lower right")
    figure.savefig(file, metadata={"Date": None})
