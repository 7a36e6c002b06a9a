"""Reading unknown data before a search, and scoring the best trial after it."""

from dataclasses import asdict

import pytest

from nasop.api.datasets import DATASETS
from nasop.api.units import seconds
from nasop.engine.runtime import Waiting
from nasop.engine.state.endings import MAX_TRIES
from nasop.protocol import EXIT_INTERRUPTED, TaskResult
from nasop.results import find_run
from nasop.store.stopfile import write_stop_file
from tests.simulation.simulation import find
from tests.simulation.specs import TABLE, TABLE_INFO, builtin

NO_ROOM = Waiting(reason="Unschedulable", message="No node has room.")
AUX_TASKS = pytest.mark.parametrize("kind", ["inspect", "evaluate"])


def table(**trial):
    return builtin(data=TABLE, budget={"trials": 2}, trial={"resources": {"gpu": 1}} | trial)


def run_to_task(sim, kind):
    sim.run_until(lambda: any(pod.aux_task == kind for pod in sim.live_pods))


def aux_tasks(sim):
    return [pod.aux_task for pod in sim.cluster.pods if pod.aux_task]


def is_whole(status):
    return (status.reason, status.best.test_metrics) == ("TrialsDone", {"test_accuracy": 0.01})


def test_auxiliary_tasks_come_first_and_last_and_book_no_gpu(simulate):
    sim = simulate(table(env=[{"name": "NUMBER", "value": "${trial.number}"}]))
    assert is_whole(sim.run_to_end())
    pods = [(pod.aux_task, pod.job.request.gpus) for pod in sim.cluster.pods]
    assert pods == [("inspect", 0), (None, 1), (None, 1), ("evaluate", 0)]
    assert sim.trials[0].size["parameters"] == 4 * 10 + 10


def test_a_warm_worker_scores_the_best_trial(simulate):
    sim = simulate(table(reuse=True))
    assert is_whole(sim.run_to_end())
    assert [(pod.trials, pod.aux_task) for pod in sim.cluster.pods[1:]] == [([0, 1], "evaluate")]


@pytest.mark.parametrize(
    ("task_result", "cause"),
    [
        (TaskResult(problem="Row 7 is short."), "Row 7 is short."),
        (TaskResult(result=TABLE_INFO | {"outputs": 3}), "spec.model.layers"),
    ],
)
def test_data_that_is_bad_or_does_not_fit_halts_the_search_until_an_edit(
    simulate, task_result, cause
):
    sim = simulate(table())
    sim.task_result = lambda _: task_result
    status = sim.run_to_end()
    assert (status.phase, status.reason, status.trials.total) == ("Failed", "InvalidData", 0)
    assert cause in status.message
    sim.task_result = find
    sim.edit(budget={"failures": 1})
    assert is_whole(sim.run_to_end())


@pytest.mark.parametrize("mishap", ["problem", "out of memory", "no room"])
def test_a_search_succeeds_without_a_test_score(simulate, mishap):
    sim = simulate(table())
    sim.run_to_step(1, 1)
    if mishap == "problem":
        sim.task_result = lambda _: TaskResult(problem="A problem.")
    elif mishap == "no room":
        sim.cluster.obstacle = NO_ROOM
    else:
        run_to_task(sim, "evaluate")
        next(pod for pod in sim.live_pods if pod.aux_task).kill(mishap)
    status = sim.run_to_end()
    assert (status.phase, status.best.test_metrics) == ("Succeeded", None)
    assert mishap.replace("no room", "did not start") in status.warnings[0]


@AUX_TASKS
@pytest.mark.parametrize(("mishap", "runs"), [("eviction", 2), ("stop", 2), ("restart", 1)])
def test_an_auxiliary_task_survives_an_interruption(simulate, kind, mishap, runs):
    sim = simulate(table(), step_seconds=10)
    run_to_task(sim, kind)
    if mishap == "eviction":
        sim.live_pods[0].job.evict()
    elif mishap == "restart":
        sim.restart(after=15)
    else:
        sim.want(stopped_by=("spec.stop",))
        sim.run_for(3)
        assert sim.cluster.jobs == {}
        sim.want(stopped_by=())
    assert is_whole(sim.run_to_end())
    assert aux_tasks(sim).count(kind) == runs


@AUX_TASKS
def test_a_stop_file_ends_an_auxiliary_task(simulate, kind):
    sim = simulate(table(), step_seconds=10)
    run_to_task(sim, kind)
    write_stop_file(sim.root, True)
    sim.run_for(5)
    assert sim.cluster.jobs == {}


def test_an_auxiliary_task_is_not_evicted_for_ever(simulate):
    sim = simulate(table())
    for _ in range(MAX_TRIES):
        run_to_task(sim, "inspect")
        sim.live_pods[0].job.lose_node()
        sim.run_for(0.01)
    assert sim.run_to_end().reason == "InvalidData"


def test_an_edit_replaces_an_auxiliary_task_that_waits(simulate):
    sim = simulate(table(resources={"memory": "1Ti"}))
    sim.cluster.obstacle = NO_ROOM
    sim.run_for(10)
    assert sim.status.reason == "Unschedulable"
    sim.edit(trial={"resources": {"memory": "1Gi"}})
    sim.run_for(10)
    assert [job.request.settings.resources.memory for job in sim.cluster.jobs.values()] == ["1Gi"]


def test_only_a_new_best_is_scored_after_a_budget_is_raised(simulate):
    sim = simulate(table())
    run_to_task(sim, "evaluate")
    sim.edit(budget={"trials": 3})
    assert sim.run_to_end().best.test_metrics == {"test_accuracy": 0.02}
    assert [trial.test is not None for trial in sim.trials] == [False, False, True]
    sim.metrics = lambda *_: {"val_accuracy": 0.0}
    sim.edit(budget={"trials": 4})
    assert sim.run_to_end().best.test_metrics == {"test_accuracy": 0.02}
    assert aux_tasks(sim) == ["inspect", "evaluate", "evaluate"]


def test_their_time_is_shown_apart_and_charged_to_no_budget(simulate):
    spec = builtin(
        data=TABLE,
        budget={"trials": 2, "duration": "700s"},
        trial={"resources": {"gpu": 1}, "reuse": True},
    )
    sim = simulate(spec, step_seconds=100)
    status = sim.run_to_end()
    assert is_whole(status)
    assert seconds(status.spent.duration) == pytest.approx(600, abs=5)
    assert seconds(status.spent.auxiliary.duration) == pytest.approx(200, abs=25)
    # Only the scoring holds a GPU, that of the warm worker.
    assert status.spent.auxiliary.gpu_hours * 3600 == pytest.approx(100, abs=15)
    assert status.spent.gpu_hours * 3600 == pytest.approx(600, abs=5)
    assert sim.state == sim.replay()


def test_a_run_without_any_shows_no_time_for_them(simulate):
    assert simulate(builtin()).run_to_end().spent.auxiliary is None


def test_one_that_stalls_is_ended_as_a_trial_is(simulate):
    sim = simulate(table(stallTimeout="30s"), step_seconds=100)
    status = sim.run_to_end(within=60)
    assert status.reason == "InvalidData"
    assert "no progress for 30s" in status.message


def test_a_search_has_not_succeeded_while_its_last_task_waits_to_be_tried_again(simulate):
    sim = simulate(table(), step_seconds=10)
    for _ in range(MAX_TRIES - 1):
        run_to_task(sim, "evaluate")
        sim.live_pods[0].job.lose_node()
        sim.run_for(0.01)
    sim.run_for(2)
    assert (sim.cluster.jobs, sim.status.phase) == ({}, "Running")
    assert find_run(sim.root, "default", "test").status().phase == "Running"
    assert is_whole(sim.run_to_end())


def test_one_that_interrupts_itself_has_as_many_tries_as_one_that_is_evicted(simulate):
    sim = simulate(table(), step_seconds=10)
    for _ in range(MAX_TRIES - 1):
        run_to_task(sim, "inspect")
        sim.live_pods[0].kill("exited", EXIT_INTERRUPTED)
        sim.run_for(0.01)
    assert is_whole(sim.run_to_end())


def test_a_module_that_cannot_be_built_halts_only_a_run_that_needs_its_choices(simulate):
    statuses = []
    for algorithm in "random", "singlePath":
        fields = {"model": {"factory": "lab:make"}, "search": {"algorithm": algorithm}}
        sim = simulate(builtin(budget={"trials": 1}, training={"epochs": 1}, **fields))
        result = TABLE_INFO | {"has_test": False, "module": {"problem": "No CUDA."}}
        sim.task_result = lambda _, result=result: TaskResult(result=result)
        statuses.append(sim.run_to_end())
    assert [status.reason for status in statuses] == ["TrialsDone", "InvalidModel"]
    assert "No CUDA." in statuses[0].warnings[0]
    assert "No CUDA." in statuses[1].message


@pytest.mark.parametrize("reason", ["Suspended", "SchedulingGated"])
def test_time_in_a_queue_does_not_count_against_the_last_task(simulate, reason):
    sim = simulate(table())
    sim.run_to_step(1, 1)
    sim.cluster.obstacle = Waiting(
        reason=reason, message="", suspended=1.0 if reason == "Suspended" else None
    )
    sim.run_for(1000)
    sim.cluster.obstacle = NO_ROOM  # admitted, while its node is still being made
    sim.run_for(500)
    sim.cluster.obstacle = None
    assert is_whole(sim.run_to_end())


@pytest.mark.parametrize(
    ("data", "gpu", "is_fetched_first"),
    [({}, 1, True), ({}, 0, False), ({"path": "/data"}, 1, False)],
)
def test_a_dataset_is_downloaded_before_a_gpu_is_booked(simulate, data, gpu, is_fetched_first):
    spec = builtin(
        data={"name": "MNIST"} | data, budget={"trials": 2}, trial={"resources": {"gpu": gpu}}
    )
    sim = simulate(spec)
    sim.task_result = lambda assignment: (
        TaskResult(result=asdict(DATASETS["MNIST"].info))
        if assignment.kind == "inspect"
        else find(assignment)
    )
    assert is_whole(sim.run_to_end())
    pods = [(pod.aux_task, pod.job.request.gpus) for pod in sim.cluster.pods]
    assert pods == [("inspect", 0)] * is_fetched_first + [(None, gpu), (None, gpu), ("evaluate", 0)]
    assert sim.state == sim.replay()
