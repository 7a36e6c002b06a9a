"""Workers that die, hang, cannot start or cannot be heard."""

import asyncio

import pytest

from nasop.engine.runtime import Waiting
from nasop.protocol import Ending, Report, Update, encode
from nasop.store import layout
from tests.simulation.specs import CRASH, SCORE, builtin, curves, prints, program, scores

NO_ROOM = Waiting(reason="Unschedulable", message="Insufficient nvidia.com/gpu.")
BAD_IMAGE = Waiting(reason="ErrImagePull", message="No such image.", needs_mending=True)
INTERRUPTIONS = {
    "evicted": lambda job: job.evict(),
    "node lost": lambda job: job.lose_node(),
    "vanished": lambda job: job.vanish(),
    "suspended": lambda job: job.suspend(10),
}


def run_until_working(sim):
    sim.run_until(lambda: any(pod.is_working for pod in sim.live_pods))
    sim.run_for(0.7)


@pytest.mark.parametrize("make", [builtin, program])
@pytest.mark.parametrize("how", INTERRUPTIONS)
def test_five_interruptions_count_as_no_failure(simulate, make, how):
    sim = simulate(make(budget={"trials": 1, "failures": 1}), step_seconds=4)
    for _ in range(5):
        run_until_working(sim)
        [pod] = sim.live_pods
        INTERRUPTIONS[how](pod.job)
        sim.run_until(lambda pod=pod: pod.ended)
    status = sim.run_to_end()
    assert (status.trials.succeeded, status.trials.failed, status.trials.total) == (1, 0, 1)
    assert sim.trials[0].attempts == 6


def test_the_newest_attempt_wins_and_all_are_charged(simulate):
    async def better_before_it_dies(sim, pod):
        attempt = len(sim.cluster.pods)
        await prints(*[f"{SCORE}={0.9 if attempt < 3 else 0.5}"] * 2, gap=5)(sim, pod)
        return 137 if attempt < 3 else 0

    sim = simulate(program(trial={"resources": {"gpu": 1}}), program=better_before_it_dies)
    assert sim.run_to_end().best.score == 0.5
    [trial] = sim.trials
    assert (trial.attempts, scores(trial)) == (3, [(1, 0.5), (2, 0.5)])
    assert trial.gpu_seconds == pytest.approx(30, abs=0.1)


@pytest.mark.parametrize(
    ("line", "code", "cause", "attempts"),
    [
        ("ValueError: no", 1, "Crashed", 1),
        ("CUDA out of memory", 1, "GPUOutOfMemory", 1),
        ("MemoryError", 1, "OutOfMemory", 1),
        ("Killed", 137, "Crashed", 3),
    ],
)
def test_a_program_that_dies_fails_with_its_last_lines(simulate, line, code, cause, attempts):
    sim = simulate(program(), program=prints(line, code=code))
    sim.run_to_end()
    [trial] = sim.trials
    assert (trial.cause, trial.attempts, sim.store.get(trial.log)) == (
        cause,
        attempts,
        line.encode(),
    )
    assert trial.message.endswith(line)


def test_a_parameter_with_a_nul_fails_its_trial_alone(simulate):
    spec = program(
        parameters={"x": {"choice": ["a\0b", "c"]}},
        trial={"args": ["${params.x}"]},
        budget={"trials": 2},
    )
    sim = simulate(spec)
    status = sim.run_to_end()
    assert (status.trials.succeeded, status.failures[0].cause) == (1, "Invalid")
    assert "NUL" in status.failures[0].message
    assert len(sim.cluster.pods) == 1


@pytest.mark.parametrize("make", [builtin, program])
def test_the_timeout_counts_running_time_over_all_attempts(simulate, make):
    sim = simulate(make(trial={"timeout": "20s"}))
    sim.steps = 100
    sim.run_for(10)
    sim.job.suspend(100)
    assert sim.run_to_end().failures[0].cause == "TimedOut"
    assert sim.trials[0].attempts == 2
    assert 20 <= sim.trials[0].seconds <= 22


@pytest.mark.parametrize("make", [builtin, program])
def test_a_trial_that_ended_in_time_while_the_engine_was_away_succeeds(simulate, make):
    sim = simulate(make(trial={"timeout": "20s"}, budget={"trials": 1, "duration": "30s"}))
    sim.run_to_step(0, 1)
    sim.restart(after=600)
    status = sim.run_to_end()
    assert (status.reason, status.best.step, status.trials.failed) == ("TrialsDone", 3, 0)
    assert 3 <= sim.state.busy_seconds < 4


@pytest.mark.parametrize("make", [builtin, program])
def test_a_trial_without_progress_fails_as_stalled(simulate, make):
    sim = simulate(make(trial={"stallTimeout": "1m"}), step_seconds=10_000)
    assert sim.run_to_end(within=100).failures[0].cause == "Stalled"
    assert (sim.loop.time() > 60, sim.live_pods) == (True, [])


def test_an_old_undelivered_report_does_not_hide_a_stall(simulate):
    sim = simulate(builtin(trial={"stallTimeout": "1m"}), step_seconds=2)
    sim.run_to_step(0, 1)
    sim.store.put(layout.undelivered_key(0, 1), encode(Report(trial=0, attempt=1, progress=1)))
    sim.step_seconds = 10_000
    assert sim.run_to_end(within=200).failures[0].cause == "Stalled"


def test_a_silent_program_is_warned_of_but_left_alone(simulate):
    sim = simulate(program(), step_seconds=2000)
    sim.run_for(1900)
    assert "trial.stallTimeout" in sim.status.warnings[0]
    assert len(sim.live_pods) == 1


@pytest.mark.parametrize("what", ["network", "store", "store, and a restart"])
def test_a_worker_that_is_only_cut_off_has_not_stalled_and_gets_no_twin(simulate, what):
    sim = simulate(builtin(trial={"stallTimeout": "30s"}), step_seconds=40)
    sim.run_for(5)
    sim.is_network_down, sim.is_store_down = what == "network", what != "network"
    if "restart" in what:
        sim.restart()
    sim.run_for(100)
    sim.is_store_down, sim.is_network_down = False, True
    sim.run_for(15)
    sim.is_network_down = False
    assert sim.run_to_end().trials.succeeded == 1
    assert (len(sim.cluster.pods), len(scores(sim.trials[0]))) == (1, 3)


def test_lack_of_capacity_is_shown_and_waited_out_free_of_charge(simulate):
    sim = simulate(builtin(budget={"trials": 2, "parallel": 2}, trial={"resources": {"gpu": 1}}))
    sim.cluster.obstacle = NO_ROOM
    sim.run_for(3700)
    status = sim.status
    assert (status.phase, status.message) == ("Pending", NO_ROOM.message)
    assert (status.waiting[0].trials, status.spent.gpu_hours) == (2, 0)
    sim.cluster.obstacle = None
    assert sim.run_to_end().trials.succeeded == 2


@pytest.mark.parametrize(
    ("obstacle", "trial", "patience"),
    [(BAD_IMAGE, {}, 3600), (NO_ROOM, {"pendingTimeout": "1m"}, 60)],
)
def test_the_pending_deadline_halts_the_search_with_the_cause(simulate, obstacle, trial, patience):
    sim = simulate(builtin(trial=trial))
    sim.cluster.obstacle = obstacle
    status = sim.run_to_end(within=patience + 10)
    assert (status.phase, status.reason, status.trials.failed) == ("Failed", "CannotStart", 0)
    assert obstacle.message in status.message
    assert sim.loop.time() > patience
    sim.cluster.obstacle = None
    sim.edit(trial={"labels": {"mended": "yes"}})
    assert sim.run_to_end().phase == "Succeeded"


def test_an_edit_replaces_the_workers_that_still_wait(simulate):
    sim = simulate(program(trial={"resources": {"gpu": 8}}))
    sim.cluster.obstacle = NO_ROOM
    sim.run_for(10)
    sim.edit(trial={"resources": {"gpu": 1}})
    sim.run_for(10)
    assert [job.request.gpus for job in sim.cluster.jobs.values()] == [1]


def test_a_worker_that_cannot_reach_the_engine_is_shown(simulate):
    sim = simulate(builtin())
    sim.is_network_down = True
    sim.run_for(30)
    assert sim.status.reason == "Unclaimed"
    sim.run_for(300)
    sim.is_network_down = False
    assert (sim.run_to_end().trials.succeeded, sim.trials[0].attempts) == (1, 1)


def test_a_worker_that_is_blocked_is_retried_ever_more_slowly(simulate):
    blocked = Ending(result="interrupted", message="Access denied.")
    sim = simulate(builtin(), lambda *_: blocked)
    sim.run_for(300)
    assert (sim.status.reason, sim.status.message) == ("Blocked", "Access denied.")
    assert (len(sim.cluster.pods), sim.status.trials.failed) == (8, 0)


def test_a_refused_job_halts_the_search(simulate):
    sim = simulate(builtin())
    sim.cluster.refusal = "No such field."
    status = sim.run_to_end()
    assert (status.phase, status.reason, status.message) == (
        "Failed",
        "JobRefused",
        "No such field.",
    )


def test_duplicate_and_late_endings_leave_the_first_result(simulate):
    sim = simulate(builtin(), curves([0.5] * 3), step_seconds=10)
    sim.run_to_step(0, 1)
    sim.job.lose_node()
    sim.run_to_step(0, 2)

    def send(worker, attempt, **fields):
        report = Report(trial=0, attempt=attempt, **fields)
        answer = sim.spawn(sim.run.service.report(worker, report))
        sim.run_until(answer.done)
        return answer.result().action

    better = [Update(sequence=9, step=3, metrics={SCORE: 1.0})]
    assert send(0, 1, ending=CRASH, updates=better) == "stop"
    assert send(1, 1, ending=CRASH, updates=better) == "stop"
    assert sim.trials[0].outcome is None
    for ending in Ending(result="completed"), Ending(result="completed"), CRASH:
        assert send(1, 2, ending=ending) == "stop"
    status = sim.run_to_end()
    assert (status.trials.succeeded, status.trials.failed, status.best.score) == (1, 0, 0.5)


def test_a_program_that_ignores_sigterm_holds_its_slot_until_it_is_killed(simulate):
    async def stubborn(sim, pod):
        pod.on_term = lambda: None
        pod.print(f"{SCORE}=0.5")
        await asyncio.sleep(1000)

    sim = simulate(program(scheduler={"maxSteps": 1}, budget={"trials": 2}), program=stubborn)
    assert sim.run_to_end(within=70).trials.succeeded == 2
    first, second = sim.cluster.pods
    assert first.started + 30 <= first.ended <= second.started
