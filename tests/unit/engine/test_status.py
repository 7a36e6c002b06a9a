"""The size of a status."""

import json

import pytest

from nasop.engine.observe import ObservedState
from nasop.engine.runtime import Waiting
from nasop.engine.state import apply_event
from nasop.engine.state import events as e
from nasop.engine.status.summary import MAX_FRONT_BYTES, MAX_SKIP_REASONS, summarize
from nasop.engine.util import clip
from nasop.protocol import Cause, Ending
from tests.simulation.specs import SCORE, builtin, program


@pytest.mark.parametrize("letter", ["a", '"', "ü", "😀"])
def test_status_stays_under_16_kb_with_every_part_at_its_longest(simulate, letter):
    text = letter * 5000
    endings = [Ending(result="failed", cause=cause, message=text) for cause in Cause]
    metrics = {SCORE: 0.5} | {f"{count:02}": 1 / 3 for count in range(50)}
    spec = builtin(
        parameters={"note": "a" * 1980}, budget={"trials": 15, "parallel": 9, "gpuHours": 1}
    )
    sim = simulate(spec, lambda trial, _: [metrics, *endings][trial])
    sim.step_seconds = 3
    sim.run_until(lambda: sum(pod.is_working for pod in sim.live_pods) == 9)
    sim.cluster.obstacle = Waiting(reason="Unschedulable", message=text)
    sim.run_for(10)
    for store in sim.root, sim.store:
        store.put(".env.json", json.dumps({f"S t o p{'.' * n}": [] for n in range(50)}).encode())
    sim.run_until(lambda: len(sim.run._stop_files.problems()) == 2)
    for number, job in sim.cluster.jobs.items():
        job.view = Waiting(reason=f"Reason{number}", message=text)
    status = sim.status
    assert (len(status.failures), len(status.waiting), len(status.warnings)) == (8, 4, 3)
    assert (len(status.best.metrics), len(status.best.parameters)) == (53, 1)
    front_and_warm_start = MAX_FRONT_BYTES + 100 + MAX_SKIP_REASONS * 200
    assert len(json.dumps(status.to_json())) + front_and_warm_start < 16_000


def test_status_does_not_grow_over_20_000_trials():
    spec = program(budget={"trials": 20_000}).to_json()
    state, sizes = apply_event(None, e.SpecApplied(at=0, spec=spec, owner="", generation=1)), {}
    for n in range(20_000):
        ending = {"outcome": "Failed", "cause": Cause.CRASHED} if n % 2 else {"outcome": "Pruned"}
        for event in (
            e.TrialCreated(at=n, trial=n, seed=n, decisions={}, parameters={"x": n}, config={}),
            e.WorkerLaunched(at=n, worker=n, trials=[n], gpus=1),
            e.AttemptStarted(at=n, trial=n, worker=n, instance="pod"),
            e.StepReported(at=n, trial=n, sequence=1, step=1, metrics={SCORE: n}),
            e.AttemptEnded(at=n + 1, trial=n),
            e.TrialEnded(at=n + 1, trial=n, **ending),
            e.WorkerEnded(worker=n),
        ):
            apply_event(state, event)
        if n in (9, 19_999):
            status = summarize(state, ObservedState(now=n + 1, workers={}), "url", pausing=False)
            sizes[n] = len(json.dumps(status.to_json()))
    assert (status.trials.failed, status.best.number) == (10_000, 19_998)
    assert sizes[19_999] < sizes[9] + 100


def test_a_clipped_text_keeps_both_ends():
    assert clip("cause " + "x" * 999 + " last", 30) == "cause xxxxx … xxxxxx last"
    assert clip("short \ud800") == "short ?"
