"""Plug-ins and a script that were written for the release still work."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from tests.local.laptop import program
from tests.release.pinned import printed
from tests.testbed.processes import run

ENTRY_POINTS = """
[nasop.searchers]
counter = plug_ins:Counter
[nasop.schedulers]
gap = plug_ins:Gap
"""
# Trials 0 and 2 wait at their first step for the scheduler to stop them.
TRAIN = """
saved = Path(sys.argv[2], "saved")
if not saved.exists():
    saved.touch()
    print(f"step=1 loss={params['x']}", flush=True)
    if number != 1:
        wait_for("never")
print(f"step=2 loss={params['x'] / 2}")
"""
CLIENT = """
import json, sys
import nasop

frame = nasop.load_trials("finished", store=sys.argv[1], namespace="default", run="1")
search = nasop.Search({
    "objectives": [{"metric": "loss", "direction": "minimize"}],
    "parameters": {"x": {"choice": [3, 1, 2]}},
    "search": {"algorithm": "grid"},
})
while trial := search.ask():
    assert isinstance(trial.number + trial.seed, int) and trial.config
    search.tell(trial, {"loss": trial.parameters["x"] * 10})

def error_of(call):
    try:
        call()
    except (LookupError, nasop.SpecError) as error:
        return "spec" if isinstance(error, nasop.SpecError) else "lookup"

print(json.dumps({
    "columns": list(frame.columns),
    "losses": frame["metrics.val_loss"].to_dict(),
    "best": [search.best.parameters, search.best.metrics, len(search.front)],
    "errors": [
        error_of(lambda: nasop.Search({})),
        error_of(lambda: nasop.load_trials("absent", store=sys.argv[1])),
    ],
}))
"""


def lines_of(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


def test_a_plug_in_searcher_and_scheduler_steer_a_run(laptop):
    package = laptop.folder / "installed"
    (info := package / "plug_ins-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: plug-ins\nVersion: 1\n")
    (info / "entry_points.txt").write_text(ENTRY_POINTS)
    shutil.copy(Path(__file__).parents[1] / "plug_ins.py", package)
    laptop.env["PYTHONPATH"] = str(package)
    spec = program(
        TRAIN,
        trials=3,
        parallel=1,
        trial={"args": ["${trial.checkpointDir}"], "metrics": {"step": "step"}},
        parameters={"x": {"choice": [9, 2, 3, 8]}, "y": {"uniform": [0, 1]}},
        search={"algorithm": "counter", "settings": {"firstIndex": 1}},
        scheduler={"algorithm": "gap", "minSteps": 1, "settings": {"maxGap": 2}},
    )
    assert "cannot count so far" in laptop.run(spec | {"budget": {"trials": 6}}, status=2)
    laptop.run(spec)

    trials = json.loads(laptop.on_store("trials", "demo", "-o", "json"))
    assert [(t["parameters"], t["state"], t["step"], t["attempts"]) for t in trials] == [
        ({"x": 2, "y": 0.5}, "Succeeded", 2, 2),
        ({"x": 3, "y": 0.5}, "Succeeded", 2, 1),
        ({"x": 8, "y": 0.5}, "Pruned", 1, 1),
    ]
    asked = {key: trials[0][key] for key in ("parameters", "config")}
    assert asked in lines_of(laptop.folder / "asked.jsonl")
    told = {"number": 1, "decisions": trials[1]["decisions"], "state": "succeeded", "step": 2}
    assert told | {"losses": [1.5], "excesses": []} in lines_of(laptop.folder / "told.jsonl")


def test_a_client_script_reads_a_run_and_drives_a_search(laptop):
    got = json.loads(run(sys.executable, "-c", CLIENT, laptop.store, cwd=laptop.folder).stdout)
    trials = printed(laptop.folder, "finished")["trials"]
    columns = "tag state step seed attempts seconds gpuSeconds cause message checkpoint"
    assert {*columns.split(), "testMetrics.test_loss"} <= set(got["columns"])
    losses = {str(trial["number"]): trial["metrics"]["val_loss"] for trial in trials}
    assert got["losses"] == pytest.approx(losses)
    assert got["best"] == [{"x": 1}, {"loss": 10}, 1]
    assert got["errors"] == ["spec", "lookup"]
