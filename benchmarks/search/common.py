"""What the measures share: running seeds side by side, and printing."""

from dataclasses import dataclass
from pathlib import Path

import joblib

from benchmarks.search.ours import nasop_rows
from benchmarks.search.peers import SAMPLERS, optuna_rows


@dataclass(frozen=True)
class Options:
    tables: Path
    seeds: int
    jobs: int
    plots: Path
    syne_tune: str | None

    def each_seed(self, function, seeds=None, **arguments) -> list:
        calls = (joblib.delayed(function)(seed=s, **arguments) for s in range(seeds or self.seeds))
        return joblib.Parallel(self.jobs)(calls)

    def rows(self, searcher: str, table: str, seeds=None, **arguments) -> list[list[int]]:
        """For each seed, the rows that one of our searchers or of Optuna's samplers tried."""
        arguments["folder"] = self.tables / table
        if searcher in SAMPLERS:
            return self.each_seed(optuna_rows, seeds, sampler=searcher, **arguments)
        return self.each_seed(nasop_rows, seeds, algorithm=searcher, **arguments)


def print_header(title: str, *columns: str) -> None:
    print(f"\n{title}\n")
    print_row(*columns)
    print("|---" * len(columns) + "|")


def print_row(*cells: object) -> None:
    texts = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells)
    print(f"| {' | '.join(texts)} |", flush=True)
