"""nasop's searchers and schedulers beside others'. docs/search-benchmarks.md has the method."""

import argparse
import os
from pathlib import Path

from benchmarks.search import curves, fronts, functions, regret, stopping, transfer
from benchmarks.search.common import Options

MEASURES = {
    "serial": regret.serial,
    "parallel": regret.parallel,
    "gp": regret.against_gp,
    "hypervolume": fronts.hypervolume,
    "curves": curves.curves,
    "cost": curves.cost,
    "decisions": curves.decision_time,
    "transfer": transfer.transfer,
    "pausing": stopping.pausing,
    "functions": functions.functions,
    "sphere": functions.sphere,
    "time": functions.suggestion_time,
}

parser = argparse.ArgumentParser(prog="python -m benchmarks.search", description=__doc__)
parser.add_argument("tables", type=Path, help="the folder with a folder for each table")
parser.add_argument("--only", nargs="+", choices=MEASURES, default=list(MEASURES))
parser.add_argument("--seeds", type=int, default=30)
parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="seeds that run at once")
parser.add_argument("--plots", type=Path, default=Path("docs/images"))
parser.add_argument("--syne-tune", metavar="PYTHON", help="an interpreter that has syne-tune")
arguments = parser.parse_args()
arguments.plots.mkdir(parents=True, exist_ok=True)
options = Options(
    arguments.tables.resolve(),
    arguments.seeds,
    arguments.jobs,
    arguments.plots,
    arguments.syne_tune,
)
for name in arguments.only:
    MEASURES[name](options)
