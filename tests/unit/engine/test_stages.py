"""A supernet before the search, and retraining after it."""

import pytest

from nasop.api.errors import SpecError
from nasop.network import build_graph
from tests.simulation.specs import CRASH, SCORE, TABLE, builtin, objective, program

WIDE = {
    "layers": [{"flatten": {}}, {"dense": {"units": {"expr": "w * s"}}}, {"dense": {"units": 10}}]
}
CELLS = {"layers": [{"nb201": {"cells": 1}}, {"globalAvgPool": {}}, {"dense": {"units": 10}}]}
GPU = {"resources": {"gpu": 1}}


def retrained(retrain=None, **fields):
    defaults = {
        "model": WIDE,
        "parameters": {"w": {"int": [1, 50]}, "s": 1},
        "budget": {"trials": 4, "parallel": 2},
        "retrain": {"top": 2, "parameters": {"s": 10}, "training": {"epochs": 5}} | (retrain or {}),
    }
    return builtin(**defaults | fields)


def one_shot(**fields):
    search = {"algorithm": "singlePath", "settings": {"population": 3}}
    defaults = {"model": CELLS, "training": {"epochs": 3}, "search": search}
    return builtin(**defaults | {"budget": {"trials": 6, "parallel": 2}} | fields)


def stages(sim):
    return [trial.stage for trial in sim.trials]


def test_the_best_are_retrained_with_their_own_size_recipe_and_resources_and_tested(simulate):
    sim = simulate(retrained({"resources": {"gpu": 2}, "workers": 2}, data=TABLE, trial=GPU))
    status = sim.run_to_end()
    assert (status.phase, status.stage) == ("Succeeded", "retrain")
    assert stages(sim) == ["search"] * 4 + ["retrain"] * 2
    for final in sim.trials[4:]:
        parent = sim.trials[final.parents[0]]
        assert final.config["model"]["layers"][1]["dense"]["units"] == 10 * parent.parameters["w"]
        assert (final.latest.number, parent.latest.number) == (5, 3)
    requests = [pod.job.request for pod in sim.cluster.pods if not pod.aux_task]
    assert [(request.gpus, request.ranks) for request in requests] == [(1, 1)] * 4 + [(2, 2)] * 2
    assert [(t.number, t.parent, t.test_metrics) for t in status.retrained] == [
        (5, 2, {"test_accuracy": 0.05}),
        (4, 3, {"test_accuracy": 0.04}),
    ]


@pytest.mark.parametrize("objectives", [[], [{"metric": "parameters", "direction": "minimize"}]])
def test_a_retrained_trial_is_the_best_even_with_a_lower_score(simulate, objectives):
    spec = retrained(objectives=objective() + objectives)
    status = simulate(spec, lambda trial, _: {SCORE: 1 - trial / 10}).run_to_end()
    assert status.best.number == 4
    assert not objectives or {member.number for member in status.front.trials} <= {4, 5}


def test_constraints_hold_for_the_final_network(simulate):
    sim = simulate(retrained(constraints=[{"metric": "parameters", "max": 5000}]))
    assert sim.run_to_end().phase == "Succeeded"
    finals = [build_graph(t.config["model"], (1, 8, 8)).parameters for t in sim.trials[4:]]
    assert finals == [sim.trials[t.parents[0]].size["parameters"] for t in sim.trials[4:]]
    assert max(trial.parameters["w"] for trial in sim.trials) * 10 * 75 <= 5000


def test_each_stage_has_its_own_budget(simulate):
    budget = {"trials": 100, "duration": "7s"}
    sim = simulate(retrained({"top": 1, "budget": {"duration": "2s"}}, budget=budget))
    status = sim.run_to_end()
    assert (status.reason, status.message) == (
        "DurationSpent",
        "retrain.budget.duration, 2s, is spent.",
    )
    assert 9 <= sim.state.busy_seconds < 11
    assert status.trials.paused == 2  # one of each stage
    sim.edit(retrain={"budget": {"duration": "1h"}})
    status = sim.run_to_end()
    assert (status.reason, status.trials.paused, status.best.step) == ("TrialsDone", 1, 5)


def test_a_target_ends_the_search_but_not_the_retraining(simulate):
    sim = simulate(retrained({"top": 1}, objectives=objective(target=0.2)))
    assert sim.run_to_end().best.step == 5


def test_a_larger_budget_searches_on_and_retrains_only_what_is_new(simulate):
    sim = simulate(retrained())
    sim.run_to_step(4, 1)
    sim.edit(budget={"trials": 5})
    assert sim.run_to_end().trials.succeeded == 8
    assert stages(sim)[4:] == ["retrain", "retrain", "search", "retrain"]
    assert sim.trials[7].parents == [6]
    assert sim.state == sim.replay()


def test_a_retraining_that_failed_is_tried_again_once_its_limits_are_edited(simulate):
    sim = simulate(retrained({"timeout": "2s"}))
    assert sim.run_to_end().reason == "AllTrialsFailed"
    sim.edit(checkpoints={"keepTop": 9})
    assert sim.run_to_end().trials.total == 6
    sim.edit(retrain={"timeout": "1h"})
    status = sim.run_to_end()
    assert (status.phase, status.best.step) == ("Succeeded", 5)
    assert [t.parents for t in sim.trials[6:]] == [t.parents for t in sim.trials[4:6]]
    sim.edit(retrain={"timeout": "2h"})
    assert sim.run_to_end().trials.total == 8
    assert sim.state == sim.replay()


def test_no_scheduler_prunes_a_retrained_trial_and_each_has_its_repeats(simulate):
    spec = retrained(scheduler={"algorithm": "asha", "maxSteps": 3}, search={"repeats": 2})
    sim = simulate(spec, lambda trial, _: {SCORE: -trial})
    sim.run_to_end()
    assert [(t.state, t.latest.number) for t in sim.trials[8:]] == [("Succeeded", 5)] * 4
    assert len({trial.seed for trial in sim.trials}) == 12


def test_a_program_is_retrained_with_other_parameters(simulate):
    parameters = {"x": {"uniform": [0, 1]}, "epochs": 1}
    sim = simulate(program(parameters=parameters, retrain={"parameters": {"epochs": 90}}))
    sim.run_to_end()
    assert sim.trials[1].parameters == sim.trials[0].parameters | {"epochs": 90}


def test_the_supernet_trains_alone_and_warm_workers_then_score_with_its_weights(simulate):
    sim = simulate(
        one_shot(trial={"workers": 2, "resources": {"gpu": 2}}, checkpoints={"keepTop": 1})
    )
    status = sim.run_to_end()
    supernet, *scored = sim.trials
    assert (status.reason, stages(sim)) == ("TrialsDone", ["supernet"] + ["search"] * 6)
    assert {trial.start.checkpoint for trial in scored} == {supernet.checkpoint}
    assert [(p.job.request.ranks, p.job.request.gpus) for p in sim.cluster.pods] == [
        (2, 2),
        (1, 1),
        (1, 1),
    ]
    assert status.best.number == 6
    assert all(0 < trial.parents[0] < trial.number for trial in scored[3:])


def test_the_supernet_is_charged_to_the_searchs_budget(simulate):
    sim = simulate(one_shot(budget={"trials": 3, "duration": "2s"}))
    status = sim.run_to_end()
    assert (status.reason, status.stage, status.best) == ("DurationSpent", "supernet", None)
    sim.edit(budget={"duration": "1h"})
    assert sim.run_to_end().trials.succeeded == 4


def test_a_failed_supernet_fails_the_experiment(simulate):
    status = simulate(one_shot(), lambda *_: CRASH).run_to_end()
    assert (status.phase, status.trials.total) == ("Failed", 1)
    assert "It broke." in status.message


@pytest.mark.parametrize("seed", range(25))
def test_all_three_stages_survive_restarts_stops_evictions_and_faults(simulate, seed):
    sim = simulate(one_shot(retrain={"top": 2, "training": {"epochs": 4}}), seed=seed)
    sim.store_errors = sim.network_errors = sim.backend_errors = 0.05
    for _ in range(12):
        sim.run_for(sim.rng.uniform(0, 4))
        match sim.rng.randrange(3):
            case 0:
                sim.restart(after=sim.rng.random())
            case 1 if sim.cluster.jobs:
                sim.job.evict()
            case 2:
                sim.want(stopped_by=() if sim.desired.stopped_by else ("spec.stop",))
    sim.store_errors = sim.network_errors = sim.backend_errors = 0
    sim.want(stopped_by=())
    assert sim.run_to_end().trials.succeeded == 9
    assert stages(sim) == ["supernet"] + ["search"] * 6 + ["retrain"] * 2
    assert sim.state == sim.replay()


@pytest.mark.parametrize("keep", [{}, {"keepTop": 1}])
def test_a_child_starts_from_its_parents_scored_checkpoint(simulate, keep):
    search = {"algorithm": "evolution", "settings": {"population": 3, "inherit": True}}
    sim = simulate(one_shot(search=search, budget={"trials": 9, "parallel": 2}, checkpoints=keep))
    assert sim.run_to_end().trials.succeeded == 9
    assert not any(trial.parents or trial.start for trial in sim.trials[:3])
    for child in sim.trials[3:]:
        parent = sim.trials[child.parents[0]]
        assert child.start.checkpoint == parent.scored.checkpoint
        assert len(child.decisions.items() - parent.decisions.items()) == 1


@pytest.mark.parametrize(
    ("make", "fields", "message"),
    [
        (retrained, {"retrain": {"parameters": {"z": 1}}}, "retrain.parameters.z: is none of"),
        (retrained, {"retrain": {"training": {"epochs": {"int": [1, 2]}}}}, "must be a value"),
        (retrained, {"retrain": {"training": {"epoch": 2}}}, 'retrain: with .* mean "epochs"'),
        (retrained, {"retrain": {"training": {"dropPath": 0.2}}}, "needs a darts or an nb201"),
        (retrained, {"retrain": {"resources": {"gpu": 4}}}, "retrain: with .* GPUs idle"),
        (retrained, {"load": {"name": "a", "parts": ["controller"]}}, "only a one-shot search"),
        (retrained, {"search": {"algorithm": "enas"}}, "just one darts, nb201 or rnn layer"),
        (retrained, {"search": {"members": [{"decisions": {}, "metrics": {}}]}}, "has no value"),
        (one_shot, {"training": {"epochs": {"int": [1, 2]}}}, "epochs: singlePath searches the"),
        (one_shot, {"scheduler": {"algorithm": "asha"}}, "scheduler.algorithm: does not go"),
        (one_shot, {"search": {"algorithm": "darts", "settings": {"frozen": True}}}, "spec.load"),
    ],
)
def test_a_mistake_is_named_offline(make, fields, message):
    with pytest.raises(SpecError, match=message):
        make(**fields)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_status_says_whether_retraining_bore_out_the_supernet(simulate, sign):
    """The supernet likes its last cells best, and those are retrained first."""
    spec = one_shot(retrain={"top": 3})
    status = simulate(spec, lambda n, _: {SCORE: n / 10 if n < 7 else -sign * n}).run_to_end()
    assert status.supernet_agreement == sign
    assert ["Spearman -1" in warning for warning in status.warnings] == [True] * (sign < 0)
