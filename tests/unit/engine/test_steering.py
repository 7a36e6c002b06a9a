"""A search that is edited, asked for points and retries, or corrected."""

import json
from statistics import median

import pytest

from nasop.client import follow_ups
from nasop.results import find_run
from nasop.search import SEARCHERS
from nasop.search.random import RandomSearcher
from nasop.space import Space
from nasop.store import layout
from nasop.store.requests import Request, add_request
from tests.simulation.specs import CRASH, SCORE, builtin, objective, program


def values(pod):
    return json.loads(pod.job.request.launch.values["NASOP_PARAMS"])


def scoring(score):
    """A program whose one step scores its parameters. With None, it crashes."""

    async def run(sim, pod):
        await sim.work(pod, 1)
        if (found := score(**values(pod))) is None:
            return 1
        pod.print(f"{SCORE}={found}")
        return 0

    return run


BY_X = scoring(lambda x, **_: x)


def xs(sim):
    return [trial.parameters["x"] for trial in sim.trials]


def finished(simulate, spec, program=BY_X):
    sim = simulate(spec, program=program)
    sim.run_to_end()
    return sim


def test_a_result_outside_a_narrowed_range_can_still_be_best_and_is_marked(simulate):
    sim = finished(simulate, program(budget={"trials": 3}, search={"initial": [{"x": 0.9}]}))
    sim.edit(parameters={"x": {"uniform": [0, 0.1]}}, search={"initial": []}, budget={"trials": 8})
    status = sim.go_on()
    assert (status.best.number, status.best.outside_space, status.trials.succeeded) == (0, True, 8)
    assert max(xs(sim)[3:]) <= 0.1
    assert [trial.is_outside for trial in sim.trials] == [x > 0.1 for x in xs(sim)]
    sim.edit(parameters={"x": {"uniform": [0, 1]}})
    assert sim.go_on().best.outside_space is None
    assert sim.state == sim.replay()


def test_a_grid_that_was_used_up_goes_on_with_only_what_is_new(simulate):
    search = {"algorithm": "grid"}
    spec = program(parameters={"x": {"choice": [1, 2]}}, search=search, budget={"trials": 99})
    sim = finished(simulate, spec)
    parameters = {"x": {"choice": [3, 2]}, "y": {"choice": ["a", "b"]}}
    sim.edit(parameters=parameters, search={"backfill": {"y": "b"}})
    assert sim.go_on().reason == "SpaceUsedUp"
    tried = [(trial.parameters["x"], trial.parameters["y"]) for trial in sim.trials]
    assert tried == [(1, "b"), (2, "b"), (3, "a"), (3, "b"), (2, "a")]


def test_the_searcher_goes_on_learning_from_results_outside_the_space(simulate):
    """Every result so far is outside, and tells that `y` should be near 0.8."""
    parameters = {"x": {"uniform": [0.1, 0.2]}, "y": {"uniform": [0, 1]}}
    spec = program(parameters=parameters, search={"algorithm": "auto"}, budget={"trials": 25})
    sim = finished(simulate, spec, scoring(lambda x, y: -((y - 0.8) ** 2)))
    sim.edit(parameters={"x": {"uniform": [0.21, 1]}}, budget={"trials": 31})
    sim.go_on()
    assert median(abs(trial.parameters["y"] - 0.8) for trial in sim.trials[25:]) < 0.1


@pytest.mark.parametrize(
    "algorithm", sorted(SEARCHERS.keys() - {"darts", "enas", "elastic", "singlePath"})
)
@pytest.mark.parametrize("scheduler", ["none", "auto"])
def test_every_searcher_takes_an_edit_in_the_midst_of_a_search(simulate, algorithm, scheduler):
    parameters = {
        "x": {"int": [0, 50]},
        "k": {"choice": ["a", "b", {"c": {"int": [1, 9]}}]},
        "z": 1,
    }
    spec = program(
        parameters=parameters,
        search={"algorithm": algorithm},
        scheduler={"algorithm": scheduler, "maxSteps": 3},
        budget={"trials": 16, "parallel": 2},
    )
    sim = simulate(spec)
    sim.run_to_step(8, 1)
    k = {"choice": [{"c": {"int": [5, 20]}}, "b", "d"]}
    sim.edit(parameters={"x": {"int": [30, 90]}, "k": k, "z": {"int": [1, 3]}})
    status = sim.go_on()
    assert (status.reason, status.trials.total, status.trials.failed) == ("TrialsDone", 16, 0)
    assert min(xs(sim)[11:]) >= 30


@pytest.mark.parametrize(("algorithm", "expected"), [("tpe", [0.2, 0.5]), ("a plug-in", [0.2])])
def test_what_a_searcher_without_a_model_of_the_outside_is_told(
    simulate, monkeypatch, algorithm, expected
):
    told = []

    class Listener(RandomSearcher):
        def tell(self, observation):
            told.append(observation.decisions["x"])

    monkeypatch.setattr("nasop.search.find_algorithm", lambda *_: Listener)
    search = {"algorithm": algorithm, "initial": [{"x": 0.2}, {"x": 0.51}, {"x": 0.9}]}
    sim = finished(simulate, program(search=search, budget={"trials": 3}))
    told.clear()
    sim.edit(parameters={"x": {"uniform": [0, 0.5]}}, search={"initial": []}, budget={"trials": 4})
    sim.go_on()
    assert told == expected


def test_a_refused_edit_loses_nothing_and_can_be_taken_back(simulate):
    sim = finished(simulate, program(parameters={"x": {"uniform": [0, 1]}, "data": "a"}))
    sim.edit(parameters={"data": "b"})
    assert (sim.go_on().reason, sim.status.best.number) == ("InvalidSpec", 0)
    sim.edit(parameters={"data": "a"})
    assert sim.go_on().phase == "Succeeded"


def test_a_point_runs_next_however_it_is_added_and_earlier_points_still_run(simulate):
    first = [{"x": 0.1}, {"x": 0.2}, {"x": 0.3}]
    sim = simulate(program(search={"initial": first}, budget={"trials": 6}), program=BY_X)
    sim.run_until(lambda: sim.live_pods)
    sim.edit(search={"initial": [first[0], first[2], {"x": 0.4}]})
    sim.ask(point={"x": 0.5})
    sim.restart()
    sim.go_on()
    assert xs(sim)[:4] == [0.1, 0.4, 0.5, 0.3]
    assert (len(sim.trials), 0.2 in xs(sim)) == (6, False)


@pytest.mark.parametrize("fields", [{}, {"objectives": objective(target=0.0)}])
def test_a_point_runs_once_though_the_budget_is_spent_or_the_target_met(simulate, fields):
    sim = finished(simulate, program(**fields))
    sim.ask(point={"x": 1})
    status = sim.go_on()
    assert (status.phase, status.best.number, status.best.score) == ("Succeeded", 1, 1)
    sim.restart()
    sim.edit()
    assert sim.go_on().trials.total == 2


def test_on_target_the_trials_that_were_cut_short_rest_while_a_point_runs(simulate):
    spec = builtin(objectives=objective(target=0.9), budget={"trials": 9, "parallel": 2})
    sim = simulate(spec, lambda trial, step: {SCORE: 1.0 if trial == 0 else 0.1})
    sim.run_to_end()
    attempts = [trial.attempts for trial in sim.trials]
    sim.ask(point={"training.optimizer.lr": 0.01})
    assert sim.go_on().reason == "TargetReached"
    assert [trial.attempts for trial in sim.trials] == [*attempts, 1]
    assert sim.trials[-1].outcome == "Succeeded"


def test_a_point_or_a_request_that_is_of_no_use_is_skipped_with_a_warning(simulate):
    sim = finished(simulate, program(search={"initial": [{"x": 0.5}]}))
    sim.store.put(layout.request_key(0), b"[")
    sim.ask(point={"x": 0.5})
    assert sim.go_on().warnings == [
        'The point {"x":0.5} is skipped. It has been tried already.',
        "requests/000000.json is no request, and is passed over.",
    ]
    sim.ask(point={"x": 7})
    assert "is skipped. x: " in sim.go_on().warnings[0]
    assert len(sim.trials) == 1


def test_a_request_is_found_without_the_resource_telling_of_it(simulate):
    sim = simulate(program(budget={"trials": 9}), program=BY_X)
    sim.run_until(lambda: sim.live_pods)
    add_request(sim.store, Request(point={"x": 1}), 0)
    assert sim.run_to_end().best.score == 1


def test_a_retry_takes_a_failed_trials_place_in_the_budgets_and_its_config(simulate):
    broken = {0, 3}
    spec = builtin(budget={"trials": 3, "failures": 1}, search={"repeats": 2})
    sim = simulate(spec, lambda trial, step: CRASH if trial in broken else {SCORE: trial})
    assert sim.run_to_end().reason == "TooManyFailures"
    sim.ask(retry=[0, 3, 3, 99])
    status = sim.go_on()
    assert (status.reason, status.trials.failed, status.trials.succeeded) == ("TrialsDone", 2, 6)
    retries = [trial for trial in sim.trials if trial.retry_of is not None]
    earlier = [sim.trials[0], sim.trials[3]]
    assert [(t.seed, t.config, t.repeat) for t in retries] == [
        (t.seed, t.config, t.repeat) for t in earlier
    ]
    assert sim.state.repeats[:2] == [[retries[0].number, 1], [2, retries[1].number]]
    sim.ask(retry=[0])
    assert sim.go_on().trials.total == 8


def test_a_result_stands_until_its_retry_has_one_and_then_gives_way_to_it(simulate):
    scores = {0: 0.5, 1: 0.9, 2: CRASH, 3: 0.1}
    spec = builtin(budget={"trials": 2}, objectives=objective(target=0.8))
    sim = simulate(spec, lambda t, step: CRASH if scores[t] is CRASH else {SCORE: scores[t]})
    sim.run_to_end()
    sim.ask(retry=[1])
    assert (sim.go_on().reason, sim.status.best.number) == ("TargetReached", 1)
    sim.ask(retry=[2])
    assert (sim.go_on().reason, sim.status.best.number) == ("TrialsDone", 0)
    assert sim.trials[1].metrics[SCORE] == 0.9


def test_a_retry_of_an_old_trial_is_passed_the_value_that_it_had(simulate):
    sim = finished(simulate, program(budget={"trials": 2}))
    sim.edit(
        parameters={"y": {"int": [1, 9]}},
        search={"backfill": {"y": 0}},
        trial={"args": ["--y=${params.y}"]},
    )
    sim.ask(retry=[0])
    sim.go_on()
    assert sim.cluster.pods[-1].job.request.launch.args == ["--y=0"]
    assert sim.trials[2].is_outside


async def needs_mending(sim, pod):
    await sim.work(pod, 5)
    return await BY_X(sim, pod) if pod.job.request.launch.command == ["mended"] else 1


@pytest.mark.parametrize("is_over", [True, False])
@pytest.mark.parametrize("owner", ["owner", "another"])
def test_a_run_without_a_result_takes_any_correction_and_begins_again(simulate, is_over, owner):
    sim = simulate(program(budget={"trials": 4, "parallel": 2}), program=needs_mending)
    sim.run_to_end() if is_over else sim.run_until(lambda: len(sim.cluster.pods) == 4)
    sim.run_for(1)
    sim.want(owner=owner)
    sim.edit(trial={"command": ["mended"]}, objectives=objective(use="last"))
    status = sim.go_on()
    assert (status.reason, status.trials.succeeded, status.trials.total) == ("TrialsDone", 4, 8)
    assert xs(sim)[:4] == xs(sim)[4:]
    assert sim.state == sim.replay()
    sim.edit(trial={"command": ["another"]})
    assert sim.go_on().reason == "InvalidSpec"


def test_a_wider_range_does_not_end_the_first_trials(simulate):
    sim = simulate(program(), program=BY_X)
    sim.run_until(lambda: sim.state and sim.state.running)
    sim.edit(parameters={"x": {"uniform": [0, 2]}})
    assert sim.go_on().trials.total == 1


def test_a_correction_reaches_a_one_shot_search_whose_supernet_failed(simulate):
    layers = [{"nb201": {"cells": 1}}, {"globalAvgPool": {}}, {"dense": {"units": 10}}]
    search = {"algorithm": "singlePath"}
    spec = builtin(model={"layers": layers}, training={"epochs": 3}, search=search)
    sim = simulate(spec, lambda trial, step: {SCORE: 1} if trial else CRASH)
    assert sim.run_to_end().phase == "Failed"
    sim.edit(training={"batchSize": 8})
    assert sim.go_on().phase == "Succeeded"
    assert [trial.stage for trial in sim.trials] == ["supernet", "supernet", "search"]


def test_trials_are_marked_with_the_image_and_the_files_that_they_ran(simulate):
    sim = finished(simulate, program(trial={"image": "a"}, budget={"trials": 2}))
    assert sim.status.warnings == []
    sim.edit(trial={"image": "b", "files": {"train.py": "pass"}}, budget={"trials": 3})
    [warning] = sim.go_on().warnings
    first, second, third = (trial.code for trial in sim.trials)
    assert (first, second, third[:8]) == ("a", "a", "b files@")
    assert f"Trial 2 is the first of {third}, after a." in warning


def test_patience_ends_a_search_after_so_many_trials_without_a_better_result(simulate):
    scores = [0.5, 0.4, 0.6, 0.6, CRASH, 0.1, 0.9, 0.1, 0.1, 0.1, 0.1]
    spec = builtin(budget={"trials": 99, "patience": 3})
    sim = simulate(spec, lambda t, step: CRASH if scores[t] is CRASH else {SCORE: scores[t]})
    status = sim.run_to_end()
    assert (status.phase, status.reason, status.trials.total) == ("Succeeded", "PatienceSpent", 6)
    sim.edit(budget={"patience": 4})
    assert (sim.go_on().trials.total, sim.status.best.number) == (11, 6)


def test_patience_counts_any_move_of_the_front_as_better_and_a_wider_range_renews_it(simulate):
    both = [*objective(), {"metric": "val_loss", "direction": "minimize"}]
    points = [(0.9, 0.9), (0.5, 0.5), (0.1, 0.1)]

    def metrics(trial, step):
        return dict(zip([SCORE, "val_loss"], (points + [(0, 1)] * 9)[trial], strict=True))

    sim = simulate(builtin(objectives=both, budget={"trials": 99, "patience": 2}), metrics)
    assert sim.run_to_end().trials.total == 5
    sim.edit(training={"optimizer": {"name": "Adam", "lr": {"uniform": [0.001, 0.5]}}})
    assert sim.go_on().trials.total == 7


def test_patience_counts_paused_trials(simulate):
    scheduler = {"algorithm": "asha", "pause": True}
    sim = simulate(
        builtin(scheduler=scheduler, budget={"trials": 99, "patience": 4}),
        lambda t, step: {SCORE: step - 5 * t},
    )
    assert sim.run_to_end().reason == "PatienceSpent"
    assert len(sim.trials) < 12


def test_a_leader_that_is_being_retried_costs_the_runner_up_no_checkpoint(simulate):
    scores = {0: 0.9, 1: 0.5, 2: 0.1}
    sim = simulate(builtin(checkpoints={"keepTop": 1}), lambda trial, step: {SCORE: scores[trial]})
    sim.run_to_end()
    sim.edit(budget={"trials": 2})
    sim.run_to_step(1, 1)
    sim.ask(retry=[0])
    best = sim.go_on().best
    assert (best.number, bool(best.checkpoint)) == (1, True)


def test_the_retry_of_a_whole_result_is_not_pruned_and_one_that_is_stopped_replaces_nothing(
    simulate,
):
    def slow_starter(trial, step):
        return {SCORE: 0.5 if 0 < trial < 6 else [0, 0, 0.9][step - 1]}

    sim = simulate(builtin(scheduler={"algorithm": "asha"}, budget={"trials": 6}), slow_starter)
    sim.run_to_end()
    sim.ask(retry=[0])
    assert sim.go_on().best.number == 6
    sim.ask(retry=[6])
    sim.run_to_step(7, 1)
    sim.want(stopped_trials=frozenset([7]))
    assert (sim.go_on().best.number, sim.trials[7].outcome) == (6, "Pruned")


def test_a_warm_start_is_placed_anew_in_each_space(simulate):
    members = [{"decisions": {"x": 0.9}, "metrics": {SCORE: 1}}]
    spec = program(search={"algorithm": "evolution", "members": members})
    sim = finished(simulate, spec)
    fits = []
    for edit in {"forbid": ["x > 0.8"]}, {"forbid": []}:
        sim.edit(**edit)
        sim.go_on()
        fits.append(sim.state.warm_start.trials[0].fits)
    assert fits == [False, True]


def test_a_trial_outside_the_space_is_trained_again_with_its_values_and_todays_image(simulate):
    sim = finished(simulate, program(trial={"image": "broken"}, search={"initial": [{"x": 0.9}]}))
    sim.edit(
        parameters={"x": {"uniform": [0, 0.5]}, "y": {"int": [1, 2]}},
        search={"initial": [], "backfill": {"y": 7}},
        trial={"image": "mended"},
    )
    sim.go_on()
    found = find_run(sim.root, "default", "test")
    manifest, decisions = found.draw_of(found.trial(0))
    spec = follow_ups.training(found, decisions, space=manifest).spec
    assert spec.trial.image == "mended"
    assert Space(spec).replay(spec.search.initial[0]).parameters == {"x": 0.9, "y": 7}
