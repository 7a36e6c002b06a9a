"""Resources that depend on a trial's config, or on the memory that it has run out of."""

import pytest

from nasop.api.errors import SpecError
from nasop.api.units import amount
from tests.simulation.specs import SCORE, builtin, program

GRID = {"search": {"algorithm": "grid"}, "budget": {"trials": 9}}


def requests(sim):
    found = (pod.job.request for pod in sim.cluster.pods)
    return [(r.settings.resources.memory, r.settings.resources.cpu, r.gpus) for r in found]


def test_each_trial_gets_and_is_charged_for_the_resources_that_its_parameters_give(simulate):
    resources = {"memory": "${params.gb}Gi", "cpu": "${params.n}", "gpu": "${params.n}"}
    parameters = {"n": {"choice": [1, 4]}, "gb": {"expr": "n * 2"}}
    sim = simulate(program(parameters=parameters, trial={"resources": resources}, **GRID))
    sim.run_to_end()
    assert requests(sim) == [("2Gi", 1, 1), ("8Gi", 4, 4)]
    assert [t.gpu_seconds / t.seconds for t in sim.trials] == pytest.approx([1, 4])


def test_a_warm_worker_takes_only_trials_that_ask_for_what_it_has(simulate):
    training = {"epochs": 3, "batchSize": {"expr": "8 * a + b"}}
    trial = {"reuse": True, "resources": {"memory": "${params.a}Gi"}}
    parameters = {"a": {"choice": [1, 2]}, "b": {"choice": [1, 2]}}
    sim = simulate(builtin(parameters=parameters, training=training, trial=trial, **GRID))
    sim.run_to_end()
    assert [pod.trials for pod in sim.cluster.pods] == [[0, 1], [2, 3]]
    assert [memory for memory, _, _ in requests(sim)] == ["1Gi", "2Gi"]


@pytest.mark.parametrize(("needed", "outcome"), [("2500Mi", "Succeeded"), ("4Gi", "Failed")])
def test_a_trial_that_runs_out_of_memory_gets_twice_as_much_up_to_the_ceiling(
    simulate, needed, outcome
):
    async def greedy(sim, pod):
        if pod.trial == 0 and amount(pod.job.request.settings.resources.memory) < amount(needed):
            pod.kill("out of memory")
        await sim.work(pod, 1)
        pod.print(f"{SCORE}=1")

    resources = {"memory": "1Gi", "maxMemory": "3Gi"}
    sim = simulate(program(trial={"resources": resources}, budget={"trials": 2}), program=greedy)
    sim.run_until(lambda: len(sim.cluster.pods) == 2)
    sim.restart()
    sim.run_to_end()
    assert [memory for memory, _, _ in requests(sim)] == ["1Gi", "2Gi", "3Gi", "1Gi"]
    assert sim.trials[0].outcome == outcome
    assert ("trial.resources.memory, 3Gi" in sim.trials[0].message) == (outcome == "Failed")


@pytest.mark.parametrize(
    ("trial", "message"),
    [
        ({"resources": {"memory": "${params.y}Gi"}}, "names nothing in spec.parameters"),
        ({"resources": {"memory": "${params.n}"}}, "spec.trial.resources.memory: "),
        ({"resources": {"cpu": "${params.n}"}, "pack": 2}, "several trials share each worker"),
        ({"resources": {"gpu": "${params.n}"}, "workers": 2}, "with several trial.workers"),
        (
            {"resources": {"memory": "${params.n}Gi", "maxMemory": "2Gi"}},
            "is below memory, which is 4Gi",
        ),
    ],
)
def test_resources_that_no_worker_could_have_are_refused(trial, message):
    with pytest.raises(SpecError) as refusal:
        program(parameters={"n": {"choice": [1, 4]}}, trial=trial)
    assert message in str(refusal.value)
