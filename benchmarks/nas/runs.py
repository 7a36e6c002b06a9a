"""Experiments through the real command, on a core each."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from statistics import fmean, stdev

from tests.experiments import experiment


class Bench:
    def __init__(self, folder, jobs):
        self.folder, self.jobs = folder.absolute(), jobs
        self.folder.mkdir(parents=True, exist_ok=True)

    def nasop(self, *words):
        command = [sys.executable, "-m", "nasop", *map(str, words), "--store", self.folder / "runs"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            raise RuntimeError(done.stdout + done.stderr)
        return done.stdout

    def run(self, name, spec):
        """Its trials."""
        file = self.folder / f"{name}.json"
        file.write_text(json.dumps(experiment(name, {"trial": {"resources": {"cpu": 1}}} | spec)))
        self.nasop("run", file)
        return json.loads(self.nasop("trials", name, "-o", "json"))

    def each(self, function, items):
        with ThreadPoolExecutor(self.jobs) as pool:
            return list(pool.map(function, items))


def spread(values, digits):
    """The mean and its standard error."""
    mean = f"{fmean(values):.{digits}f}"
    return f"{mean} ± {stdev(values) / len(values) ** 0.5:.{digits}f}" if len(values) > 1 else mean
