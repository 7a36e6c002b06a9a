"""`python -m benchmarks.search.peer TABLE SEEDS LIMIT CLASS [ARGUMENT]`: a tuner's races.

It is a process of its own, as a peer may need another interpreter, or the released nasop.
"""

import sys
from pathlib import Path

from benchmarks.search import tuners
from benchmarks.search.race import race
from benchmarks.search.tables import load

folder, seeds, limit, kind, *arguments = sys.argv[1:]
table = load(Path(folder))
for seed in map(int, seeds.split(",")):
    print(race(table, getattr(tuners, kind)(table, seed, *arguments), float(limit)), flush=True)
