"""A run keeps within its share of capped GPUs."""

import pytest

from nasop.controller.settings import Sharing
from nasop.controller.sharing.quotas import Quota
from nasop.engine.observe import Demand
from tests.simulation.specs import builtin, program

GPU = {"resources": {"gpu": 1}}


@pytest.mark.parametrize(
    "trial", [GPU, GPU | {"reuse": True}, {"resources": {"gpu": 0.5}, "reuse": True}]
)
def test_trials_give_way_by_pausing_and_go_on_where_they_were(simulate, trial):
    spec = builtin(budget={"trials": 6, "parallel": 6}, trial=trial | {"pendingTimeout": "10s"})
    sim = simulate(spec, step_seconds=10, cap=2)
    sim.run_to_step(1, 1)
    assert sim.gpus_in_pods == 2
    [wait] = sim.status.waiting
    assert (wait.reason, wait.trials) == ("GPUCap", 4 if trial["resources"]["gpu"] == 1 else 2)
    assert wait.message.startswith(
        "All namespaces together may hold 2 GPUs. This experiment's share is 2"
    )
    for taken in 1, 2:
        sim.compete(taken)
        sim.run_until(lambda left=2 - taken: sim.gpus_in_pods == left, within=6)
    sim.run_for(4000)
    assert (sim.status.phase, sim.status.reason) == ("Running", "GPUCap")
    sim.compete(0)
    sim.run_until(lambda: sim.gpus_in_pods > 2 or len(sim.run.state_store.state.finished) == 6)
    assert sim.run_to_end().trials.succeeded == 6
    assert max(sim.worked.values()) <= 30 + 1e-6


def test_a_program_that_cannot_pause_ends_its_trial_first_unless_the_month_is_spent(simulate):
    sim = simulate(program(budget={"trials": 3}, trial=GPU), step_seconds=10, cap=1)
    sim.run_to_step(0, 1)
    sim.compete(1)
    sim.run_for(100)
    assert [(trial.outcome, trial.attempts) for trial in sim.trials] == [("Succeeded", 1)]

    sim.sharing, sim.rivals_demand = Sharing(gpuHoursPerMonth=15 / 3600), Demand()
    sim.usage.namespaces.clear()
    sim.restart()
    sim.run_to_step(1, 2)
    sim.engines[0].allocator.refresh()
    sim.run_for(100)
    assert (sim.status.reason, sim.trials[1].state, sim.gpus_in_pods) == (
        "MonthlyCapSpent",
        "Paused",
        0,
    )


def test_trials_of_several_sizes_keep_within_the_cap_together(simulate):
    trial = {"resources": {"gpu": "${params.n}"}}
    parameters = {"n": {"choice": [1, 2, 3]}, "x": {"uniform": [0, 1]}}
    sim = simulate(
        program(budget={"trials": 12, "parallel": 4}, trial=trial, parameters=parameters), cap=4
    )
    sim.run_until(lambda: sim.gpus_in_pods > 4 or (sim.status and sim.status.phase == "Succeeded"))
    assert (sim.status.trials.succeeded, sim.most_at_once > 1) == (12, True)


def test_a_search_without_gpus_is_not_capped(simulate):
    sim = simulate(program(budget={"trials": 3, "parallel": 3}), cap=0)
    assert (sim.run_to_end().trials.succeeded, sim.most_at_once) == (3, 3)


@pytest.mark.parametrize(
    ("quota", "timeout", "reason"),
    [(1, "5m", "CannotStart"), (1, None, "QuotaExceeded"), (2, "5m", "QuotaExceeded")],
)
def test_the_pending_timeout_ends_a_wait_for_a_quota_but_not_for_a_turn(
    simulate, quota, timeout, reason
):
    trial = {"resources": {"gpu": 2}} | ({"pendingTimeout": timeout} if timeout else {})
    sim = simulate(program(budget={"trials": 1}, trial=trial))
    sim.engines[0].allocator.quotas["default"] = Quota(quota, "The ResourceQuota q is tight")
    sim.compete(1)
    sim.run_for(4000)
    assert sim.status.reason == reason
    assert "The ResourceQuota q is tight" in sim.status.message
