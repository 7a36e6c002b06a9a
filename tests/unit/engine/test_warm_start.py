"""What a run takes from earlier ones."""

import pytest

from nasop.search.random import RandomSearcher
from nasop.space import Space
from tests.simulation.specs import CRASH, SCORE, builtin, curves, program

WARM = {"warmStart": [{"name": "earlier"}]}


def copy(source, target, folder="default/earlier/1"):
    for key in source.store.keys(""):
        target.root.put(f"{folder}/{key}", source.store.get(key))


def finished(simulate, spec, *metrics):
    sim = simulate(spec, *metrics)
    sim.run_to_end()
    return sim


@pytest.fixture
def told(monkeypatch):
    """What the searchers of runs with a warm start are told of earlier trials."""
    found = []
    monkeypatch.setattr(RandomSearcher, "tell", lambda _, one: one.number < 0 and found.append(one))
    return found


def test_trials_that_fit_inform_the_searcher_and_the_rest_are_reported(simulate, told):
    search = {"initial": [{"x": x} for x in (1, 2, 3)]}
    spec = program(parameters={"x": {"choice": [1, 2, 3]}}, search=search, budget={"trials": 3})
    earlier = finished(simulate, spec)
    sim = simulate(program(parameters={"x": {"choice": [4, 3, 1]}}, search=WARM))
    copy(earlier, sim)
    status = sim.run_to_end()
    assert [(one.decisions, one.losses, one.step) for one in told] == [
        ({"x": 1}, (-0.3,), 3),
        ({"x": 3}, (-0.32,), 3),
    ]
    assert status.warm_start.to_json() == {
        "used": 2,
        "skipped": 1,
        "reasons": [{"reason": "earlier: its x does not fit this space", "trials": 1}],
    }
    assert (status.trials.total, status.best.score) == (1, 0.3)


def test_auto_keeps_its_sources_apart_and_uses_what_only_overlaps(simulate):
    def score(trial, step):
        return {SCORE: trial}

    points = {"initial": [{"x": x / 5} for x in range(10)]}
    wide = program(parameters={"x": {"uniform": [0, 2]}}, search=points, budget={"trials": 10})
    sources = {"algorithm": "auto", "warmStart": [{"name": "earlier"}, {"name": "other"}]}
    sim = simulate(program(parameters={name: {"uniform": [0, 1]} for name in "xy"}, search=sources))
    for name in "earlier", "other":
        copy(finished(simulate, wide, score), sim, f"default/{name}/1")
    assert sim.run_to_end().warm_start.used == 20
    assert {one.source for one in sim.state.warm_start.trials} == {0, 1}
    assert sim.trials[0].parameters["x"] > 0.9


def test_it_survives_a_restart_and_the_loss_of_the_earlier_run(simulate, told):
    earlier = finished(simulate, builtin(budget={"trials": 2}), curves([0.5] * 3, [CRASH]))
    sim = simulate(builtin(search=WARM))
    copy(earlier, sim)
    sim.run_to_end()
    sim.root.delete(sim.root.keys("default/earlier"))
    sim.edit(budget={"trials": 2})
    sim.restart()
    assert sim.run_to_end().trials.succeeded == 2
    assert [one.state for one in told] == ["succeeded", "failed"] * 2


def test_a_changed_constant_does_not_keep_a_trial_out(simulate):
    earlier = finished(simulate, program(parameters={"x": {"uniform": [0, 1]}, "folder": "a"}))
    sim = simulate(program(parameters={"x": {"uniform": [0, 1]}, "folder": "b"}, search=WARM))
    copy(earlier, sim)
    assert sim.run_to_end().warm_start.used == 1


def test_named_parameters_go_by_value_where_choices_were_rearranged(simulate, told):
    small, large = ({"kind": kind, "rate": {"uniform": [0, 1]}} for kind in "sl")
    spec = program(parameters={"net": {"choice": [small, large]}, "x": 0.5})
    earlier = finished(simulate, spec)
    parameters = {"net": {"choice": [large, small]}, "x": {"uniform": [0, 1]}}
    sim = simulate(program(parameters=parameters, search=WARM))
    copy(earlier, sim)
    sim.run_to_end()
    assert (
        Space(sim.desired.spec).replay(told[0].decisions).parameters == earlier.trials[0].parameters
    )


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"objectives": [{"metric": "gain", "direction": "maximize"}]}, "it has no gain"),
        ({"parameters": {name: {"uniform": [0, 1]} for name in "xy"}}, "its y does not fit"),
    ],
)
def test_a_run_that_has_nothing_to_give_leaves_a_warning(simulate, fields, reason):
    sim = simulate(program(search=WARM, **fields), lambda *_: {SCORE: 1, "gain": 1})
    copy(finished(simulate, program()), sim)
    status = sim.run_to_end()
    assert reason in status.warm_start.reasons[0].reason
    assert "starts cold" in status.warnings[0]


def test_a_missing_run_halts_the_search_until_it_is_there(simulate):
    sim = simulate(program(search=WARM))
    status = sim.run_to_end()
    assert (status.phase, status.reason, sim.cluster.pods) == ("Failed", "WarmStartFailed", [])
    assert status.message.startswith("spec.search.warmStart[0]: memory://")
    assert 'holds no experiment "earlier"' in status.message
    copy(finished(simulate, program()), sim)
    sim.edit(budget={"trials": 2})
    assert sim.run_to_end().warm_start.used == 1


def test_a_missing_run_is_mended_by_naming_another(simulate):
    sim = simulate(program(search=WARM))
    copy(finished(simulate, program()), sim, "default/other/1")
    assert sim.run_to_end().reason == "WarmStartFailed"
    sim.edit(search={"warmStart": [{"name": "other"}]})
    status = sim.run_to_end()
    assert (status.reason, status.warm_start.used) == ("TrialsDone", 1)


def test_the_latest_run_is_never_this_one_nor_one_without_trials(simulate):
    halted = simulate(program(search=WARM))
    halted.run_for(5)
    halted.edit(budget={"trials": 2})
    halted.run_to_end()
    sim = simulate(program(search={"warmStart": [{"name": "test"}]}))
    copy(finished(simulate, program()), sim, "default/test/a")
    copy(halted, sim, "default/test/b")
    assert sim.run_to_end().warm_start.used == 1


@pytest.mark.parametrize("name", ["model", "training", "model.head", "net"])
def test_a_parameter_of_any_name_goes_by_its_value(simulate, name):
    items = [{"kind": "wide", "size": {"int": [1, 2]}}]
    earlier = finished(
        simulate, program(parameters={name: {"choice": items}}, budget={"trials": 2})
    )
    sim = simulate(program(parameters={name: {"choice": [{"kind": "new"}, *items]}}, search=WARM))
    copy(earlier, sim)
    assert sim.run_to_end().warm_start.used == 2
