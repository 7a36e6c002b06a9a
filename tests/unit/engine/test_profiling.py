"""Profiling before a search, and timing its finalists."""

from dataclasses import asdict

import pytest

from nasop.api.datasets import DATASETS
from nasop.api.errors import SpecError
from nasop.cost.survey import draw_networks
from nasop.cost.table import Table, TimedNetwork, setup_of
from nasop.engine.suggest import timing_settings
from nasop.engine.validation import check_spec
from nasop.protocol import TaskResult, Timing
from tests.simulation.specs import builtin
from tests.unit.engine.test_auxiliary import aux_tasks, run_to_task

DATA = DATASETS["digits"].info
LAYERS = [{"flatten": {}}, {"dense": {"units": {"int": [1, 200]}}}, {"dense": {"units": 10}}]
LIMIT = [{"metric": "latency", "max": "4ms"}]


def search(hardware=None, **fields):
    defaults = {"model": {"layers": LAYERS}, "constraints": LIMIT, "budget": {"trials": 4}}
    return builtin(hardware={"finalists": 2} | (hardware or {}), **defaults | fields)


@pytest.fixture
def on_board(simulate):
    """A thousand parameters take a millisecond on it."""

    def make(spec):
        sim = simulate(spec)

        def task_result(assignment):
            if assignment.kind == "time":
                return TaskResult(
                    result={t.trial: asdict(Timing(1, 0.1)) for t in assignment.tasks}
                )
            drawn = draw_networks(spec, DATA, 10)
            timed = [TimedNetwork(model, Timing(g.parameters / 1000, 0)) for model, g in drawn]
            about = {"setup": setup_of(spec.hardware), "data": DATA, "device": "board"}
            sim.store.put("latency.json", Table(**about, networks=timed, complete=True).to_bytes())
            return TaskResult(result={"timed": 10, "total": 10})

        sim.task_result = task_result
        return sim

    return make


def test_only_networks_within_the_limit_get_a_gpu_across_a_restart(on_board):
    sim = on_board(search(trial={"resources": {"gpu": 1}}))
    sim.run_until(lambda: any(pod.trials for pod in sim.live_pods))
    sim.restart()
    status = sim.run_to_end()
    pods = [(pod.aux_task, pod.job.request.gpus) for pod in sim.cluster.pods]
    assert pods == [("profile", 0), *[(None, 1)] * 4, ("time", 0)]
    assert max(trial.size["parameters"] for trial in sim.trials) < 4200
    assert [each.measured for each in status.hardware.finalists] == [1, 1]
    assert status.hardware.finalists[0].number == status.best.number
    assert sim.state == sim.replay()


@pytest.mark.parametrize("kind", ["profile", "time"])
def test_an_evicted_auxiliary_task_is_run_again(on_board, kind):
    sim = on_board(search())
    run_to_task(sim, kind)
    next(pod for pod in sim.live_pods if pod.aux_task == kind).job.evict()
    assert sim.run_to_end().hardware.finalists
    assert aux_tasks(sim).count(kind) == 2


def test_a_profile_alone_trains_nothing_until_that_is_edited(on_board):
    sim = on_board(search({"profileOnly": True}))
    status = sim.run_to_end()
    assert (status.phase, status.reason, status.trials.total) == ("Succeeded", "Profiled", 0)
    sim.edit(hardware={"profileOnly": False})
    assert sim.run_to_end().trials.succeeded == 4
    assert aux_tasks(sim) == ["profile", "time"]


def test_finalists_that_cannot_be_timed_cost_only_a_warning(on_board):
    sim = on_board(search())
    run_to_task(sim, "time")
    sim.task_result = lambda assignment: TaskResult(problem="The board is off.")
    status = sim.run_to_end()
    assert status.phase == "Succeeded"
    assert status.warnings == ["The finalists were not timed: The board is off."]


@pytest.mark.thorough
@pytest.mark.parametrize("retrain", [{}, {"retrain": {"top": 4}}])
def test_a_finalist_that_is_too_slow_gives_way_to_the_best_that_is_not(on_board, retrain):
    sim = on_board(search(**retrain))
    profile, timed = sim.task_result, []

    def task_result(assignment):
        if assignment.kind != "time":
            return profile(assignment)
        timed.extend(task.trial for task in assignment.tasks)
        times = {t.trial: 9 if t.trial in timed[:2] else 3 for t in assignment.tasks}
        return TaskResult(result={n: asdict(Timing(ms, 0)) for n, ms in times.items()})

    sim.task_result = task_result
    status = sim.run_to_end()
    assert (status.best.number, status.warnings) == (timed[2], [])
    assert [each.measured for each in status.hardware.finalists] == [3, 3, 9, 9]
    assert sim.state == sim.replay()


def test_a_limit_that_nothing_meets_says_what_was_skipped(on_board):
    status = on_board(search(constraints=[{"metric": "latency", "max": "1us"}])).run_to_end()
    assert status.reason == "NothingToTry"
    assert "with a latency of" in status.message


def test_the_targets_pod_leaves_the_training_nodes_and_keeps_the_rest():
    pod = {"nodeSelector": {"gpu": "yes"}, "affinity": {}, "imagePullSecrets": [{"name": "s"}]}
    spec = search({"nodeSelector": {"board": "pi"}}, trial={"podTemplate": {"spec": pod}})
    assert timing_settings(spec).pod_template["spec"] == {
        "nodeSelector": {"board": "pi"},
        "imagePullSecrets": [{"name": "s"}],
    }


@pytest.mark.parametrize(
    ("hardware", "message"),
    [
        ({"target": "onnxruntim"}, 'did you mean "onnxruntime"'),
        ({"settings": {"thread": 2}}, "spec.hardware.settings.thread"),
        ({"target": "command"}, "spec.hardware.settings.measure: is required"),
        ({"costModel": "table", "primitives": 0}, "needs hardware.primitives"),
    ],
)
def test_a_mistake_is_named_before_any_job(hardware, message):
    with pytest.raises(SpecError, match=message):
        search(hardware)


def test_latency_needs_hardware_and_hardware_needs_one_kind_of_model():
    with pytest.raises(SpecError, match="latency needs a device"):
        check_spec(search().model_copy(update={"hardware": None}))
    with pytest.raises(SpecError, match="not within a choice"):
        search(model={"choice": [{"factory": "lab:make"}, {"layers": LAYERS}]})
