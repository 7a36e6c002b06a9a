"""The journal and its snapshots, as stored formats."""

import gzip
import hashlib
import json
from dataclasses import fields
from pathlib import Path
from typing import get_args

import pytest

from nasop.engine.runtime import Waiting
from nasop.engine.state import events, read_state, store, work
from nasop.engine.state import state as layouts
from nasop.engine.state.store import SNAPSHOT_LAYOUT
from nasop.engine.state.trials import Trials
from nasop.store.journal import Journal
from tests.simulation.specs import CRASH, SCORE, builtin, curves, program, scores
from tests.simulation.store import MemoryStore

# One batch a line. It stands for users' stores, so it is never rewritten.
FORMAT_1 = Path(__file__).with_name("journal-format-1.jsonl")
SECOND_BATCH = "journal/0000000002.json"


def stored_journal():
    journal = Journal(MemoryStore())
    for batch in FORMAT_1.read_bytes().splitlines():
        journal.append(batch)
    return journal


def digest(value):
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


def test_a_journal_of_format_1_opens():
    state = read_state(stored_journal())
    assert [(t.state, t.cause, t.attempts, scores(t)) for t in state.trials] == [
        ("Succeeded", None, 3, [(1, 0.5), (2, 0.9), (3, 0.7)]),
        ("Failed", "Crashed", 1, [(1, 0.2)]),
    ]
    assert (state.best_finished, state.dataset, state.halt) == (0, "digest", None)
    assert state.trials[0].checkpoint == "trials/0/checkpoints/003-000001"
    assert round(state.gpu_seconds) == 211


def test_every_event_of_format_1_is_in_the_stored_journal():
    batches = map(json.loads, FORMAT_1.read_bytes().splitlines())
    stored = {event["type"] for batch in batches for event in batch["events"]}
    assert stored <= {kind.__name__ for kind in get_args(get_args(events.Event)[0])}
    assert len(stored) == 17


def test_a_change_to_the_state_or_the_reducer_comes_with_a_new_snapshot_layout():
    """If this fails, raise SNAPSHOT_LAYOUT, and only then put the new values here."""
    kinds = layouts.State, layouts.TrialState, layouts.Attempt, layouts.Worker, work.Step
    names = [
        [field.name for field in fields(kind)]
        for kind in (*kinds, work.Checkpoint, work.AuxiliaryState, layouts.Stage)
    ]
    snapshot = store._Snapshot(SNAPSHOT_LAYOUT, read_state(stored_journal()))
    reduced = store._SNAPSHOT.dump_python(
        snapshot, mode="json", exclude={"state": {"spec", "manifest", "written"}}
    )
    assert (SNAPSHOT_LAYOUT, digest(names), digest(reduced)) == (24, "8243d0ce471e", "4f5cd8d9717f")


@pytest.mark.parametrize("make", [builtin, program])
def test_every_snapshot_equals_a_full_replay(simulate, monkeypatch, make):
    monkeypatch.setattr(store, "SNAPSHOT_EVERY", 1)
    second = [0.2, CRASH if make is builtin else None]
    sim = simulate(make(budget={"trials": 2, "parallel": 2}), curves([0.5, 0.9, 0.7], second))
    sim.loop.call_later(2, lambda: sim.job.evict())
    seen = set()
    for _ in range(150):
        sim.run_for(0.05)
        if (newest := max(sim.store.keys("snapshots"), default=None)) not in seen:
            seen.add(newest)
            assert sim.state == sim.replay()
    assert len(seen) > 5


@pytest.mark.parametrize("change", [{"layout": SNAPSHOT_LAYOUT + 1}, {"state": {}}])
def test_a_snapshot_of_another_layout_is_passed_over(simulate, change):
    sim = simulate(builtin(budget={"trials": 5}))
    sim.run_to_end()
    sim.run_until(sim.spawn(sim.run.state_store.close()).done)
    [key] = sim.store.keys("snapshots")
    snapshot = json.loads(gzip.decompress(sim.store.get(key)))
    snapshot["state"]["owner"] = "nobody"
    sim.store.put(key, gzip.compress(json.dumps(snapshot).encode()))
    assert sim.state.owner == "nobody"
    sim.store.put(key, gzip.compress(json.dumps(snapshot | change).encode()))
    assert sim.state == sim.replay()


def test_opening_a_run_does_not_write_its_snapshot_again(simulate):
    sim = simulate(builtin(budget={"trials": 5}))
    sim.run_to_end()
    sim.run_until(sim.spawn(sim.run.state_store.close()).done)
    before = sim.store.keys("snapshots")
    sim.edit(budget={"parallel": 2})
    sim.restart()
    sim.run_to_end()
    sim.run_until(sim.spawn(sim.run.state_store.close()).done)
    assert sim.store.keys("snapshots") == before != []


@pytest.mark.parametrize(
    ("batch", "told"),
    [
        (b'{"format": 3, "anything": []}', "written by a newer nasop"),
        (b'{"format": 1, "id": "a", "eve', "batch 2 of the journal is damaged"),
        (b"[]", "damaged"),
        (b"[" * 100_000, "damaged"),
        (b'{"format": 1, "id": "a", "events": [{"type": "Unheard"}]}', "damaged"),
        (b'{"format": 1, "id": "a", "events": [{"type": "WorkerEnded", "worker": 7}]}', "damaged"),
        (None, "has a gap"),
    ],
    ids=["newer", "cut short", "a list", "deep", "unknown event", "out of place", "missing"],
)
def test_a_journal_that_cannot_be_read_is_left_alone_until_it_is_restored(simulate, batch, told):
    sim = simulate(builtin())
    sim.run_to_end()
    whole = sim.store.get(SECOND_BATCH)
    sim.store.put(SECOND_BATCH, batch) if batch else sim.store.delete([SECOND_BATCH])
    before = dict(sim.objects)
    sim.edit(budget={"trials": 2})
    sim.restart()
    sim.run_for(30)
    assert (sim.status.phase, sim.status.reason) == ("Failed", "JournalDamaged")
    assert told in sim.status.message
    assert sim.objects == before
    sim.store.put(SECOND_BATCH, whole)
    sim.run_for(11)
    assert sim.run_to_end().trials.succeeded == 2


@pytest.mark.parametrize("why", ["finished", "stopped", "waiting"])
def test_an_idle_run_writes_nothing_even_when_restarted(simulate, why):
    sim = simulate(builtin())
    sim.want(stopped_by=("spec.stop",) * (why == "stopped"))
    sim.cluster.obstacle = Waiting(reason="Unschedulable", message="") if why == "waiting" else None
    sim.run_for(40)
    before, passes = dict(sim.objects), sim.engines[0].passes
    sim.run_for(200)
    if why == "finished":
        assert sim.engines[0].passes == passes
    sim.restart()
    sim.run_for(200)
    assert sim.objects == before


def test_signs_of_life_cost_one_batch_a_minute(simulate):
    sim = simulate(builtin(), step_seconds=1000)
    sim.run_for(40)
    before = len(sim.store.keys("journal"))
    sim.run_for(300)
    assert len(sim.store.keys("journal")) - before == 5


def test_trials_that_are_over_are_compressed_and_still_read_and_changed(simulate, monkeypatch):
    monkeypatch.setattr(store, "SNAPSHOT_EVERY", 5)
    monkeypatch.setattr("nasop.engine.state.trials.SEGMENT", 2)
    monkeypatch.setattr("nasop.engine.state.trials.RECENT_SEGMENTS", 1)
    sim = simulate(builtin(budget={"trials": 10}, scheduler={"algorithm": "asha"}))
    sim.run_to_end()
    assert sim.state.trials.expanded.keys() == {4}
    sim.restart()
    sim.ask(retry=[0])
    sim.edit(
        training={"optimizer": {"name": "Adam", "lr": {"uniform": [0.2, 0.3]}}},
        budget={"trials": 14},
    )
    sim.go_on()
    assert (sim.trials[0].retried_by, sim.trials[1].is_outside) == (10, True)
    assert sim.state == sim.replay()


def test_a_restart_expands_no_old_trial_and_the_search_goes_on_as_without_it(simulate, monkeypatch):
    def search(is_restarted):
        space = {"x": {"choice": list(range(14))}}
        spec = program(parameters=space, budget={"trials": 10}, scheduler={"algorithm": "asha"})
        sim = simulate(spec, lambda trial, step: {SCORE: trial * 5 % 7})
        sim.run_to_end()
        with monkeypatch.context() as patch:
            if is_restarted:
                sim.loop.run_until_complete(sim.run.state_store.close())
                sim.restart()
                sim.run_for(5)
                patch.setattr(Trials, "_decode", lambda *args: decoded.add(args[1]) or read(*args))
            sim.edit(budget={"trials": 14})
            sim.go_on()
        return [(trial.parameters, trial.outcome, trial.curve) for trial in sim.trials]

    decoded, read = set(), Trials._decode
    undisturbed = search(is_restarted=False)
    monkeypatch.setattr("nasop.engine.state.trials.SEGMENT", 2)
    monkeypatch.setattr("nasop.engine.state.trials.RECENT_SEGMENTS", 1)
    assert search(is_restarted=True) == undisturbed
    assert {outcome for _, outcome, _ in undisturbed[10:]} == {"Pruned", "Succeeded"}
    assert not decoded
