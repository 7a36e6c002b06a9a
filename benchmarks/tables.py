"""Reading a table of a million rows, beside pandas.read_csv. Each run is a process of its own.

python -m benchmarks.tables [ROWS]
"""

import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import show

REPEATS = 5
CATEGORIES = 2, 5, 10, 20, 50  # of the text columns; the first is the target

PEER = "pandas.read_csv"
# Loading also makes the one-hot inputs, the medians, the split and the digest.
READERS = {
    PEER: "pandas.read_csv(file)",
    "reading": "read_table(OnDisk(Path(file)), None, data, lambda: None)",
    "loading": "load_dataset(data)",
}
# All have the same imports, which are not timed.
SCRIPT = """
import json, re, sys, time, pandas
from pathlib import Path
from nasop.api.data import Data
from nasop_trial.data import load_dataset
from nasop_trial.data.places import OnDisk
from nasop_trial.data.table.reader import read_table
data = Data(path=(file := sys.argv[1]), target="text0")
start, spent = time.perf_counter(), time.process_time()
kept = {}
seconds = [time.perf_counter() - start, time.process_time() - spent]
peak = re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
print(json.dumps([*seconds, int(peak) / 1024]))
"""


def table(rows):
    draws = np.random.default_rng(0)
    columns = {f"real{n}": draws.normal(0, 10 ** (n % 4), rows).round(4) for n in range(10)}
    columns |= {f"whole{n}": draws.integers(10 ** (n + 1), size=rows) for n in range(5)}
    for n, count in enumerate(CATEGORIES):
        columns[f"text{n}"] = draws.choice([f"kind_{each}" for each in range(count)], rows)
    return pd.DataFrame(columns)


def measure(reader, file):
    command = sys.executable, "-c", SCRIPT.format(READERS[reader]), file
    return json.loads(subprocess.check_output(command).splitlines()[-1])


def main(rows=1_000_000):
    with tempfile.TemporaryDirectory() as folder:
        table(rows).to_csv(file := Path(folder, "table.csv"), index=False)
        show(f"{rows:,} rows", f"{file.stat().st_size / 2**20:.0f} MiB")
        runs = [{reader: measure(reader, file) for reader in READERS} for _ in range(REPEATS)]
    for at, (what, unit) in enumerate([("time", "s"), ("CPU time", "s"), ("peak memory", "MiB")]):
        for reader in READERS:
            found = f"{statistics.median(run[reader][at] for run in runs):.4g} {unit}"
            ratios = [run[reader][at] / run[PEER][at] for run in runs]
            spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
            ratio = f", {statistics.median(ratios):.2f} times pandas ({spread})"
            show(f"{reader}: {what}", found + ratio * (reader != PEER))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
