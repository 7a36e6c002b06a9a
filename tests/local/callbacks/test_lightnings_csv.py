"""The file that Lightning's real CSVLogger writes, read by a real `nasop run`."""

import csv
import json
import sys

import pytest

from tests.local.callbacks.forks import OFFLINE, SCRIPTS
from tests.local.laptop import program


@pytest.mark.thorough
@pytest.mark.timeout(600)
def test_each_validation_is_one_step(laptop):
    path = laptop.folder / "lightning_logs/version_0/metrics.csv"
    command = [sys.executable, str(SCRIPTS / "with_csv_logger.py"), str(laptop.folder)]
    spec = program(
        trials=1,
        trial={"command": command, "metrics": {"file": str(path), "step": "epoch"}},
        objectives=[{"metric": "val_loss", "direction": "minimize"}],
        constraints=[{"metric": "test_loss", "max": 100}],
    )
    laptop.env |= OFFLINE
    assert "Warning" not in laptop.run(spec)

    rows = list(csv.DictReader(path.read_text().splitlines()))
    [trial] = laptop.trials()
    records = (laptop.run_folder / "records" / trial["tag"] / "metrics.jsonl").read_text()
    steps = {line["step"]: line["metrics"] for line in map(json.loads, records.splitlines())}
    for name in "val_loss", "train_loss_epoch":
        written = {int(row["epoch"]): float(row[name]) for row in rows if row[name]}
        assert {step: metrics[name] for step, metrics in steps.items()} == written
    assert trial["metrics"]["val_loss"] == steps[2]["val_loss"]
    assert trial["metrics"]["test_loss"] == float(rows[-1]["test_loss"])
