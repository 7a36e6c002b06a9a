"""Public tables of trained configs, as search spaces with known answers."""

import csv
import gzip
import json
from functools import cache, cached_property
from pathlib import Path

import numpy as np

LARGE = [
    *("nb201_cifar10", "nb201_cifar100", "nb_macro"),
    *("nb_graph_arxiv", "fcnet_protein", "fcnet_slice"),
]
WITH_CURVES = [
    *("taskset_gru", "taskset_lstm", "taskset_vrnn", "nmt_sw_en", "nmt_so_en", "nmt_ru_en"),
    *("lora_fr_en", "lcbench_blood"),
]
RELATED = [
    [f"mlp_{name}" for name in ("car", "segment", "vehicle")],
    [f"lcbench_final_{n}" for n in ("adult", "covertype", "credit_g", "fashion_mnist", "helena")],
]
STEP_SECONDS = 10.0
FULL_TRIALS = 100
_RANGES = {
    ("float", False): "uniform",
    ("float", True): "logUniform",
    ("int", False): "int",
    ("int", True): "logInt",
}


class Table:
    """A folder with `about.json` and `table.csv.gz`: a row for each config, and its metrics."""

    def __init__(self, folder: Path) -> None:
        self.about = about = json.loads((folder / "about.json").read_text())
        self.parameters, self.objective = about["parameters"], about["objective"]
        self.sign = -1 if about["direction"] == "maximize" else 1
        with gzip.open(folder / "table.csv.gz", "rt") as file:
            header, *rows = csv.reader(file)
        cells = dict(zip(header, zip(*rows, strict=True), strict=True))
        self._cells = {name: cells.pop(name) for name in self.parameters}
        self._places = np.column_stack(
            [[self._place(name, cell) for cell in column] for name, column in self._cells.items()]
        )
        self._rows = {tuple(places): row for row, places in enumerate(self._places.tolist())}
        self._is_category = [kind["type"] == "categorical" for kind in self.parameters.values()]
        self.metrics = {
            name: np.array([float(cell or "nan") for cell in column])
            for name, column in cells.items()
        }
        self.losses = self.sign * self.metrics[self.objective]
        # A search can end there, as its regret stays at 0.
        self.best_value = float(self.sign * self.losses.min())
        # Only the order in which trials end matters, so the time is scaled to ten seconds a step.
        cost = np.ones(len(rows)) if "curve" in about else self.metrics[about["cost"]]
        self.seconds = STEP_SECONDS * cost / cost.mean()

    def spec(self) -> dict:
        """The part of a NASExperiment's spec that searches this table."""
        decisions = {
            name: {"choice": kind["choices"]}
            if "choices" in kind
            else {_RANGES[kind["type"], kind["log"]]: [kind["low"], kind["high"]]}
            for name, kind in self.parameters.items()
        }
        objective = {"metric": self.objective, "direction": self.about["direction"]}
        return {"objectives": [objective], "parameters": decisions}

    def row(self, parameters: dict, without: frozenset[int] | set[int] = frozenset()) -> int:
        """Its row, or where the table has gaps the nearest one."""
        places = [self._place(name, parameters[name]) for name in self.parameters]
        if (row := self._rows.get(tuple(places))) is not None and row not in without:
            return row
        gaps = self._places - places
        distances = np.where(self._is_category, gaps != 0, gaps**2.0).sum(axis=1)
        distances[list(without)] = np.inf
        return int(distances.argmin())

    def config(self, row: int) -> dict:
        return {
            name: cells[row]
            if self.parameters[name]["type"] == "categorical"
            else float(cells[row])
            for name, cells in self._cells.items()
        }

    def curve(self, row: int) -> list[float]:
        """The objective at each step. Without curves, a row is one step."""
        if "curve" not in self.about:
            return [float(self.metrics[self.objective][row])]
        return self._curves[row][~np.isnan(self._curves[row])].tolist()

    @cached_property
    def _curves(self) -> np.ndarray:
        prefix, steps = self.about["curve"]["prefix"], self.about["curve"]["steps"]
        return np.column_stack([self.metrics[f"{prefix}{step + 1}"] for step in range(steps)])

    def mark(self) -> float:
        """The median of the best loss among FULL_TRIALS different rows."""
        none_among_first = np.cumprod(
            1 - FULL_TRIALS / np.arange(len(self.losses), FULL_TRIALS, -1)
        )
        return float(np.sort(self.losses)[np.argmax(none_among_first <= 0.5)])

    def _place(self, name: str, value: object) -> float:
        kind = self.parameters[name]
        if kind["type"] == "categorical":
            return kind["choices"].index(value)
        if kind["type"] == "ordinal":
            return kind["choices"].index(float(value)) / (len(kind["choices"]) - 1)
        scale = np.log if kind["log"] else float
        low, high = scale(kind["low"]), scale(kind["high"])
        return float((scale(float(value)) - low) / (high - low))


@cache
def load(folder: Path) -> Table:
    return Table(folder)
