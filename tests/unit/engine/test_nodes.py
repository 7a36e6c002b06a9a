"""A broken node is told from bad configs, and its failures are no results."""

import json
import random

import pytest

from nasop.backends.kubernetes.pods import read_pod
from nasop.engine.suggest import Cursor
from nasop.store import layout
from tests.simulation.cluster import Job
from tests.simulation.specs import SCORE, builtin, program


def on_nodes(simulate, fails, nodes="abcd", said="Segmentation fault", **budget):
    async def train(sim, pod):
        x = json.loads(pod.job.request.launch.values["NASOP_PARAMS"])["x"]
        has_failed = fails(pod.node, x)
        await sim.work(pod, 2 if has_failed else 300)
        pod.print(said if has_failed else f"{SCORE}={x}")
        return int(has_failed)

    sim = simulate(program(budget={"trials": 20, "parallel": len(nodes)} | budget), program=train)
    sim.cluster.nodes = list(nodes)
    return sim


@pytest.mark.parametrize("broken", ["b", "bc"])
def test_a_node_that_fails_trial_after_trial_is_avoided_and_teaches_the_searcher_nothing(
    simulate, broken
):
    sim = on_nodes(simulate, lambda node, x: node in broken, "abcdefgh")
    sim.run_until(lambda: sim.state and len(sim.state.avoided) == len(broken))
    sim.restart()
    status = sim.run_to_end()
    assert (status.reason, status.trials.succeeded) == ("TrialsDone", 20)
    assert status.trials.failed <= 6 * len(broken)
    assert {warning[:17] for warning in status.warnings} == {f"Node {n} is avoided" for n in broken}
    assert [each.state for each in Cursor().advance(sim.state).observations] == ["succeeded"] * 20
    assert sim.state == sim.replay()


def test_a_fault_that_cuda_names_is_enough_and_spends_no_failure(simulate):
    said = "RuntimeError: CUDA error: uncorrectable ECC error encountered"
    sim = on_nodes(simulate, lambda node, x: node == "a", "ab", said, trials=4, failures=0)
    status = sim.run_to_end()
    assert (status.phase, status.trials.succeeded, status.trials.failed) == ("Succeeded", 4, 1)


def test_an_attempt_is_on_the_node_of_its_own_pod_and_not_of_the_newest(simulate):
    sim = simulate(builtin())
    sim.cluster.nodes, sim.is_network_down = list("ab"), True
    sim.run_until(lambda: sim.live_pods and sim.live_pods[0].started)
    sim.job.start_twice()
    sim.run_until(lambda: sim.live_pods[1].started)
    sim.is_network_down = False
    sim.run_until(lambda: (attempt := sim.trials[0].attempt) and attempt.instance == "pod-0")
    assert [pod.node for pod in sim.cluster.pods] == ["a", "b"]
    assert sim.trials[0].node == "a"


def test_an_older_job_whose_next_pod_gets_to_an_avoided_node_spoils_no_result(simulate):
    spec = program(budget={"trials": 8, "parallel": 2}, trial={"reuse": True})
    sim = simulate(spec, step_seconds=5)
    sim.cluster.nodes = list("abc")
    sim.run_until(lambda: sum(bool(pod.started) for pod in sim.live_pods) == 2)
    sound, broken = sim.live_pods
    sim.broken_nodes = {broken.node: "GPU is lost"}
    sim.run_until(lambda: len(sound.trials) == 2)
    assert sound.trials[1] >= sim.state.avoided[broken.node].next_trial
    sim.cluster.nodes.sort(key=lambda node: node != broken.node)
    sound.job.suspend(1)
    status = sim.run_to_end()
    assert sound.job.pods[-1].node == broken.node
    assert (status.trials.succeeded, status.trials.failed) == (8, 2)


def refused_by_the_runtime(said):
    process = {"exitCode": 128, "message": f"nvidia-container-cli: {said}"}
    return {"containerStatuses": [{"name": "trial", "state": {"terminated": process}}]}


def refused_by_the_kubelet(said):
    message = f"Pod was rejected: Allocate failed due to {said}, which is unexpected"
    return {"phase": "Failed", "reason": "UnexpectedAdmissionError", "message": message}


@pytest.mark.parametrize("status_for", [refused_by_the_runtime, refused_by_the_kubelet])
@pytest.mark.parametrize(
    ("said", "is_avoided"),
    [("detection error: nvml error: unknown error", True), ("unsatisfied condition: cuda", False)],
)
def test_a_node_is_avoided_if_its_gpu_keeps_containers_from_starting(
    simulate, monkeypatch, status_for, said, is_avoided
):
    def show(job, pod, view, real=Job.show):
        body = {"metadata": {}, "spec": {"nodeName": "a"}, "status": status_for(said)}
        real(job, pod, read_pod(body, sim.now(), gone=False) if pod.node == "a" else view)

    monkeypatch.setattr(Job, "show", show)
    sim = on_nodes(simulate, lambda node, x: node == "a", "ab", trials=2, parallel=1)
    sim.run_for(1000)
    assert (sim.status.trials.succeeded, sim.status.trials.failed) == (2 * is_avoided, 0)
    assert list(sim.state.avoided) == ["a"] * is_avoided


def test_the_only_node_is_tried_again_after_an_hour(simulate):
    sim = on_nodes(
        simulate, lambda node, x: len(sim.cluster.pods) == 1, "a", "GPU is lost", trials=1
    )
    sim.run_for(3000)
    assert (sim.status.reason, sim.status.warnings[0][:17]) == (
        "Unschedulable",
        "Node a is avoided",
    )
    assert (sim.run_to_end().phase, sim.status.warnings) == ("Succeeded", [])


def test_a_node_is_readmitted_if_its_trials_fail_elsewhere_too(simulate):
    bad = [0.91, 0.92, 0.93]
    sim = on_nodes(simulate, lambda node, x: x in bad, "ab", trials=8)
    sim.edit(search={"initial": [{"x": x} for x in (0.1, *bad)]})
    status = sim.run_to_end()
    assert (status.trials.succeeded, status.trials.failed, status.warnings) == (5, 6, [])
    assert b"may be used again" in sim.store.get(layout.SEARCH_LOG)


def test_a_bug_that_fails_everywhere_blames_no_node(simulate):
    status = on_nodes(simulate, lambda node, x: True).run_to_end()
    assert (status.reason, status.warnings) == ("TrialsFailAlike", [])


def test_configs_that_fail_at_random_cost_few_retries(simulate):
    sim = on_nodes(simulate, lambda node, x: random.Random(x).random() < 0.3, trials=200)
    assert sim.run_to_end(within=50_000).trials.total <= 206
