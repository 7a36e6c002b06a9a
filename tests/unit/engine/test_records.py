"""The files that a run keeps beside its journal."""

import json

import pytest

from nasop.api.load import parse_experiment
from nasop.store import layout
from tests.simulation.specs import CRASH, SCORE, builtin, curves, prints, program


def test_a_long_trials_steps_are_on_file_while_it_runs(simulate):
    sim = simulate(builtin(training={"epochs": 100}), step_seconds=5)
    sim.run_to_step(0, 20)
    assert 12 <= len(sim.rows(sim.trials[0])) <= 20
    assert sim.trials[0].state == "Running"


def test_an_attempt_replaces_the_steps_that_it_repeats(simulate):
    sim = simulate(program(), step_seconds=40)
    sim.run_to_step(0, 2)
    sim.job.evict()
    sim.run_until(lambda: sim.run.state_store.state.trials[0].attempts == 2)
    assert [row["attempt"] for row in sim.rows(sim.trials[0])] == [1, 1]
    sim.run_to_end()
    assert [(r["step"], r["attempt"]) for r in sim.rows(sim.trials[0])] == [(1, 2), (2, 2), (3, 2)]


def test_late_metrics_join_their_step_and_a_repeated_number_keeps_each_report(simulate):
    lines = f"epoch=1 {SCORE}=0.1", "late=7", f"epoch=1 {SCORE}=0.2"
    spec = program(trial={"metrics": {"step": "epoch"}})
    sim = simulate(spec, program=prints(*lines, gap=40))
    sim.run_to_end()
    assert [row["metrics"] for row in sim.rows(sim.trials[0])] == [
        {"epoch": 1, SCORE: 0.1, "late": 7},
        {"epoch": 1, SCORE: 0.2},
    ]


def test_a_trial_without_a_step_has_its_files_too(simulate):
    sim = simulate(builtin(), curves([CRASH]))
    sim.run_to_end()
    assert [key.rpartition("/")[2] for key in sim.store.keys("records")] == [
        "events.out.tfevents.0000000000.nasop",
        "metrics.csv",
        "metrics.jsonl",
    ]


def test_the_run_keeps_its_latest_manifest_its_versions_and_its_story(simulate):
    sim = simulate(builtin(budget={"trials": 2}), curves([0.5, 0.9, 0.7], [CRASH], [0.1] * 3))
    sim.run_to_end()
    sim.edit(budget={"trials": 3})
    sim.run_to_end()

    manifest = parse_experiment(json.loads(sim.store.get(layout.MANIFEST)))
    assert (manifest.metadata.name, manifest.spec) == ("test", sim.desired.spec)
    assert json.loads(sim.store.get(layout.VERSIONS))["engine/nasop"]
    lines = [line[21:] for line in sim.store.get(layout.SEARCH_LOG).decode().splitlines()]
    assert lines.count("The spec was applied.") == 2
    assert f"Trial 0 Succeeded with {SCORE}=0.9." in lines
    assert "Trial 1 Failed as Crashed. It broke." in lines


@pytest.mark.parametrize("damage", [b"", b"[1]", b'{"a": 1}', b"\xff{"])
def test_files_that_someone_has_spoilt_hold_up_nothing(simulate, damage):
    sim = simulate(builtin(), step_seconds=40)
    sim.run_to_step(0, 2)
    for key in *sim.store.keys("records"), layout.VERSIONS, layout.SEARCH_LOG:
        sim.store.put(key, damage)
    assert sim.run_to_end().phase == "Succeeded"
    assert sim.rows(sim.trials[0])[-1]["step"] == 3
