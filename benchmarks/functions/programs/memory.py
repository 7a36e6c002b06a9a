"""`memory.py FOLDER`: 1,000 trials on one warm worker, each of which weighs that worker."""

import os
import sys

import psutil

import nasop

runner = psutil.Process()


def objective(trial):
    others = [each for each in runner.children(recursive=True) if each.pid != os.getpid()]
    return sum(each.memory_info().rss for each in others) / 2**20


spec = {
    "objectives": [{"metric": "megabytes", "direction": "minimize"}],
    "parameters": {"x": {"uniform": [0, 1]}},
    "search": {"algorithm": "random"},
    "budget": {"trials": 1000},
}
sizes = [t["metrics"]["megabytes"] for t in nasop.run(spec, objective, store=sys.argv[1]).trials()]
print(", ".join(f"{max(sizes[start : start + 250]):.0f} MB" for start in range(0, 1000, 250)))
