"""One small search under a random schedule of accidents, and what must hold at its end."""

import functools
import random
from collections import Counter
from contextlib import contextmanager
from unittest import mock

import pytest

from nasop.engine.runtime import shape_of
from nasop.engine.state import best_result
from nasop.engine.suggest import Cursor
from nasop.store import layout
from nasop.store.checkpoints import list_checkpoints
from nasop.store.stopfile import write_stop_file
from tests.checkpoints import damage
from tests.simulation import specs
from tests.simulation.caps import Caps
from tests.simulation.checkpoints import load_checkpoint
from tests.simulation.simulation import Simulation
from tests.simulation.specs import SCORE
from tests.simulation.steering import Steering
from tests.simulation.workers import BATCHES

CAP = 2  # GPUs
_HARDWARE_FAULT = "CUDA error: uncorrectable ECC error encountered"
_STOP_WHEN = {"stopWhen": [{"metric": SCORE, "min": 0.9}]}
_SAVES = {"args": ["${trial.checkpointDir}"], "metrics": {"step": "epoch"}}
_UNSEEN = {"vanished", "started_twice"}  # after which a pod runs on that the engine has given up
# The best step comes first, last and midway. Trial 1 meets the bound before its end.
_CURVES = [[0.5, 0.3, 0.4], [0.3, 0.95, 0.99], [0.2, 0.6, 0.1]]


@functools.cache
def _specs():
    return [
        specs.builtin(budget={"trials": 1}),
        specs.builtin(budget={"trials": 1}, objectives=specs.objective(use="last")),
        specs.builtin(budget={"trials": 2, "parallel": 1}),
        specs.builtin(budget={"trials": 2, "parallel": 2}, trial=_STOP_WHEN),
        specs.program(budget={"trials": 3, "parallel": 2}, trial=_STOP_WHEN),
    ]


@functools.cache
def _sharing_specs():
    whole, half = {"resources": {"gpu": 1}}, {"resources": {"gpu": 0.5}}
    return [
        specs.builtin(budget={"trials": 3, "parallel": parallel}, trial=_STOP_WHEN | trial, **more)
        for parallel, trial, more in [
            (1, whole | {"reuse": True}, {}),
            (2, whole | {"reuse": True}, {"data": specs.TABLE}),
            (2, half, {}),
            (2, half | {"reuse": True}, {}),
            (3, half | {"reuse": True}, {}),
        ]
    ]


@functools.cache
def _warm_program_specs():
    whole, half = {"resources": {"gpu": 1}}, {"resources": {"gpu": 0.5}}
    return [
        specs.program(budget={"trials": 3, "parallel": parallel}, trial=trial)
        for parallel, trial in [
            (1, whole | {"reuse": True}),
            (2, whole | {"reuse": True} | _STOP_WHEN),
            (2, half | _STOP_WHEN),
            (2, half | {"reuse": True}),
            (3, {"pack": 2, "reuse": True} | _STOP_WHEN),
            (2, whole | {"reuse": True} | _SAVES),
            (2, half | {"reuse": True} | _SAVES | _STOP_WHEN),
        ]
    ]


@functools.cache
def _node_specs():
    return [
        make(budget={"trials": 5, "parallel": parallel}, trial=trial)
        for make in (specs.builtin, specs.program)
        for parallel, trial in [
            (2, {}),
            (2, {"resources": {"gpu": 1}, "reuse": True}),
            (3, {"pack": 2, "reuse": True}),
        ]
    ]


@functools.cache
def _pausing_specs():
    schedulers = [
        {"algorithm": "asha", "pause": True, "reductionFactor": 2},
        {"algorithm": "hyperband", "pause": True, "reductionFactor": 2},
        {"algorithm": "pbt", "settings": {"population": 2}},
        {"algorithm": "auto", "pause": True},
    ]
    return [
        make(
            scheduler=scheduler | ({"maxSteps": 3} if make is specs.program else {}),
            budget={"trials": 4, "parallel": parallel},
            checkpoints={"keepTop": 1},
            trial=trial,
        )
        for scheduler in schedulers
        for make, parallel, trial in [
            (specs.builtin, 1, {}),
            (specs.builtin, 2, {}),
            (specs.builtin, 2, {"reuse": True}),
            (specs.builtin, 2, {"pack": 2, "reuse": True}),
            (specs.program, 2, {"reuse": True} | _SAVES),
        ]
    ]


def _ranked(trial, step):
    return {SCORE: step + [0.3, 0.1, 0.4, 0.2][trial]}


def _varied(trial, step):
    return {SCORE: step / 10 + trial * 7 % 5 / 100}


def _metrics(trial, step):
    return {SCORE: _CURVES[trial][step - 1], "val_loss": step}


def _results(trials):
    return [
        (t.config, t.seed, t.outcome, t.metrics, t.curve, t.test and t.test.metrics) for t in trials
    ]


@functools.cache
def _undisturbed(choices, index, metrics=_metrics):
    with Simulation(choices()[index], metrics) as sim:
        sim.has_headings = True
        sim.run_to_end()
        return _results(sim.state.trials), sim.worked


class Accidents:
    """Each public method is one. What it leaves broken is mended after a while."""

    def __init__(self, sim):
        self._sim, self._rng = sim, sim.rng
        self.damaged = set()  # trials
        self.overlapped = False
        self.names = set()  # of those that have happened
        self.mended = 0.0  # when the last accident is over

    def engine_killed(self):
        if self._sim.engines:
            self._rng.choice(self._sim.engines).kill()
            self._later(lambda: self._sim.engines or self._sim.start_engine())

    def second_engine(self):
        if len(self._sim.engines) == 1:
            self.overlapped = True
            self._sim.start_engine()
            engines = self._sim.engines
            self._later(lambda: engines[1:] and self._rng.choice(engines).kill())

    def store_flaky(self):
        self._for_a_while("store_errors", 0.2)

    def store_down(self):
        self._for_a_while("is_store_down", True)

    def cluster_flaky(self):
        self._for_a_while("backend_errors", 0.3)

    def network_flaky(self):
        self._for_a_while("network_errors", 0.4)

    def network_down(self):
        self._for_a_while("is_network_down", True)

    def evicted(self):
        self._to_a_job(lambda job: job.evict())

    def node_lost(self):
        self._to_a_job(lambda job: job.lose_node())

    def vanished(self):
        self._to_a_job(lambda job: job.vanish(lingers=self._rng.choice([0, 3])))

    def started_twice(self):
        self._to_a_job(lambda job: job.start_twice())

    def suspended(self):
        self._to_a_job(lambda job: job.suspend(self._rng.uniform(0, 4)))

    def stopped(self):
        self._sim.want(stopped_by=("spec.stop",))
        self._later(lambda: self._sim.want(stopped_by=()))

    def gpus_taken(self):
        self._sim.compete(self._rng.randint(1, CAP))
        self._later(lambda: self._sim.compete(0))

    def stopped_by_file(self):
        write_stop_file(self._sim.root, True)
        self._later(lambda: write_stop_file(self._sim.root, False))

    def checkpoint_damaged(self):
        def damage_newest(task):
            if task.checkpoints and task.trial not in self.damaged:
                self.damaged.add(task.trial)
                damage(self._sim.store, task.checkpoints[0], "step" if task.program else "batches")

        self._sim.before_restore = damage_newest
        self.node_lost()

    def _to_a_job(self, befall):
        if jobs := list(self._sim.cluster.jobs.values()):
            befall(self._rng.choice(jobs))

    def _for_a_while(self, name, value):
        setattr(self._sim, name, value)
        self._later(lambda: setattr(self._sim, name, 0))

    def _later(self, mend):
        delay = self._rng.uniform(0, 6)
        self.mended = max(self.mended, self._sim.loop.time() + delay)
        self._sim.loop.call_later(delay, mend)


ACCIDENTS = sorted(name for name in vars(Accidents) if not name.startswith("_"))


def check_schedule(seed, choices=_specs, caps=None):
    """Raises AssertionError. The same seed gives the same schedule."""
    rng = random.Random(f"schedule/{seed}")
    index = rng.randrange(len(choices()))
    spec, (results, worked) = choices()[index], _undisturbed(choices, index)
    more = {"prepare": caps.prepare, "user": caps} if caps else {}
    with _shaken(spec, _metrics, seed, rng, gap=1.2, **more) as (sim, state, accidents):
        if caps:
            caps.check(sim, state)
        if spec.model:
            _check_checkpoints(sim, state, worked, accidents.damaged)
        for trial, result, wanted in zip(
            state.trials, _results(state.trials), results, strict=True
        ):
            if _has_lost_lines(sim, trial, accidents):
                assert all(-point[0] == _CURVES[trial.number][s - 1] for s, point in trial.curve)
            else:
                assert result == wanted
        _check_gpu_seconds(sim, state, accidents)


def check_sharing_schedule(seed):
    """The same with warm workers, packs and auxiliary tasks."""
    check_schedule(seed, _sharing_specs)


def check_warm_program_schedule(seed):
    """The same with programs that a launcher runs."""
    check_schedule(seed, _warm_program_specs)


def check_capped_schedule(seed):
    """Either of those two, under a cap on the month's hours and under quotas."""
    rng = random.Random(f"capped/{seed}")
    check_schedule(seed, rng.choice([_sharing_specs, _warm_program_specs]), Caps(rng))


def check_broken_node_schedule(seed):
    """The same while one node of three fails every trial, from some moment on."""
    rng = random.Random(f"node/{seed}")
    index, node = rng.randrange(len(_node_specs())), rng.choice("aab")
    fault, moment = rng.choice([_HARDWARE_FAULT, "Segmentation fault"]), rng.choice([0, 5])

    def break_node(sim):
        config_of = functools.cache(lambda trial: sim.trials[trial].config_number)
        sim.metrics = lambda trial, step: _varied(config_of(trial), step)
        sim.cluster.nodes = list("abc")
        sim.loop.call_later(rng.uniform(0, moment), sim.broken_nodes.update, {node: fault})

    spec, (expected, _) = _node_specs()[index], _undisturbed(_node_specs, index, _varied)
    with _shaken(spec, _varied, seed, rng, gap=2, prepare=break_node) as (_, state, accidents):
        trials = [state.latest_retry(trial) for trial in state.trials if trial.retry_of is None]
        # A pod that claims after it has vanished from the cluster is on no known node.
        suspects = {node, ""} if "vanished" in accidents.names else {node}
        assert {trial.node for trial in state.trials if trial.cause} <= suspects
        assert set(state.avoided) <= {node}
        failed = [trial for trial in trials if trial.cause and trial.node]
        if state.avoided or fault == _HARDWARE_FAULT:
            assert not failed, "a failure of the node counts as a result"
        elif any(trial.node not in suspects for trial in trials):
            there = (state.trials[n] for n in state.finished if state.trials[n].node == node)
            ends = "".join(trial.outcome[0] for trial in there)
            assert "FFF" not in ends, "the node was not found out"
        for trial, result, wanted in zip(trials, _results(trials), expected, strict=True):
            assert trial.cause or result == wanted
        learned = [each.state for each in Cursor().advance(state).observations]
        assert Counter(learned) == Counter(trial.outcome.lower() for trial in trials)


def check_steered_schedule(seed):
    """The same while a user edits the space, adds points, retries trials and confirms the best."""
    rng = random.Random(f"steered/{seed}")
    spec = rng.choice([*_specs(), *_sharing_specs(), *_pausing_specs(), *_warm_program_specs()])
    user = Steering(spec, rng)
    with _shaken(spec, _varied, seed, rng, gap=4, user=user) as (sim, state, accidents):
        user.check(state)
        if (best := best_result(state).trial).was_swept:
            assert user.has_retried
            assert "has removed its weights" in sim.status.warnings[0]
        elif spec.model and not accidents.damaged:
            assert load_checkpoint(sim.store, best.checkpoint)


def check_pausing_schedule(seed):
    """The same with a scheduler that pauses, whose choices depend on the order of the news."""
    rng = random.Random(f"pausing/{seed}")
    spec = rng.choice(_pausing_specs())
    with _shaken(spec, _ranked, seed, rng, gap=2.5) as (sim, state, accidents):
        assert (state.paused, state.children) == (set(), set())
        reached = [trial.latest.number for trial in state.trials if trial.latest]
        assert max(reached) == sim.steps or "lost steps" in state.warnings
        for trial in state.trials:
            steps = [step for step, _ in trial.curve]
            is_whole = not _has_lost_lines(sim, trial, accidents)
            assert not (trial.cause and is_whole)
            if not steps:  # or a child, whose parent had saved its last step
                assert trial.cause or "nothing to train" in trial.message
                continue
            assert not is_whole or steps == list(range(steps[0], steps[-1] + 1))
            if is_whole and not accidents.damaged:
                assert (steps[0] > 1) == bool(trial.parents), "a child lost what it inherits"
            assert accidents.damaged or not trial.kept or load_checkpoint(sim.store, trial.kept)
        assert accidents.damaged or sum(bool(trial.kept) for trial in state.trials) == 1


CHECKS = {
    "plain": check_schedule,
    "sharing": check_sharing_schedule,
    "warm-program": check_warm_program_schedule,
    "broken-node": check_broken_node_schedule,
    "pausing": check_pausing_schedule,
    "steered": check_steered_schedule,
    "capped": check_capped_schedule,
}


@contextmanager
def _shaken(spec, metrics, seed, rng, gap, prepare=lambda sim: None, user=lambda sim: None):
    """Runs the search to its end, through accidents up to `gap` seconds apart.

    `prepare` may do something before the first, and `user` before each.
    """
    often = mock.patch("nasop.engine.state.store.SNAPSHOT_EVERY", 10)
    compact = mock.patch.multiple("nasop.engine.state.trials", SEGMENT=1, RECENT_SEGMENTS=1)
    with often, compact, Simulation(spec, metrics, seed=seed, cap=CAP) as sim:
        sim.has_headings = True
        prepare(sim)
        accidents = Accidents(sim)
        for name in rng.choices(ACCIDENTS, k=rng.randint(2, 7)):
            sim.run_for(rng.uniform(0, gap))
            sim.run_turns(rng.randint(0, 20))
            user(sim)
            getattr(accidents, name)()
            accidents.names.add(name)
        sim.run_for(max(0, accidents.mended - sim.loop.time()) + 0.01)
        if "stopped_by_file" in accidents.names and spec.data and spec.data.test:
            sim.restart()  # a search that has succeeded no longer reads it, to score the best
        while (status := sim.go_on(within=180)).phase == "Stopped":
            sim.run_for(1)  # the cleared stop file is yet to be read
            assert sim.loop.time() < 180, "it stays stopped"

        # Without a trial on another node, only the message can tell a broken node from a bug.
        if status.phase != "Failed" or not _has_met_only_broken_nodes(sim):
            assert (status.phase, status.reason) == ("Succeeded", "TrialsDone"), status
        sim.run_until(lambda: not (sim.live_pods or sim.cluster.jobs), within=5)
        if sim.internal_errors:
            raise sim.internal_errors[0]
        state = sim.state
        assert state == sim.replay()
        assert (state.workers, state.running) == ({}, set())
        assert Counter(state.finished) == Counter(range(len(state.trials)))
        retries = sum(len(event.trials) for event in state.avoided.values())
        assert len(state.trials) == spec.budget.trials + retries or sim.is_steered
        # Only a claim fences a program: an outdated engine's order runs until it is removed.
        if spec.model or state.runtime.needs_launcher or not accidents.overlapped:
            assert sim.most_at_once <= shape_of(spec.trial).workers(spec.budget.parallel)
        _check_files(sim, state)
        _check_completed_programs(sim, state, accidents)
        _check_lost_ends(sim, state, accidents)
        yield sim, state, accidents


def _has_met_only_broken_nodes(sim):
    return sim.broken_nodes and all(trial.node in {*sim.broken_nodes, ""} for trial in sim.trials)


def _has_lost_lines(sim, trial, accidents):
    """A save outlived the line of its step, which a program that resumes does not print again."""
    was_given_up = accidents.names & _UNSEEN and trial.number in sim.resumed_unheard
    return was_given_up or sim.resumed_unheard.get(trial.number)


def _check_lost_ends(sim, state, accidents):
    """A trial whose last lines were lost does not pass for a whole one without a word."""
    for trial in state.trials:
        if trial.cause == "NoObjective":
            assert _has_lost_lines(sim, trial, accidents)
            assert "resumed from a save at its end" in trial.message
        elif trial.outcome == "Succeeded" and not trial.message:
            assert trial.latest.number == sim.steps or "lost steps" in state.warnings


def _check_files(sim, state):
    log = sim.store.get(layout.SEARCH_LOG).decode()
    for trial in state.trials:
        assert log.count(f"Trial {trial.number} {trial.outcome}") == 1
        rows = sim.rows(trial)
        assert [row["step"] for row in rows] == [step for step, _ in trial.curve]
        assert state.spec.model or all(row["metrics"]["lr"] == row["step"] for row in rows)


def _check_completed_programs(sim, state, accidents):
    """None runs again, unless its attempt was given up while it still ran."""
    if not (accidents.names & _UNSEEN or sim.has_late_claim):
        assert all(state.trials[trial].attempts == attempt for trial, attempt in sim.completed)


def _check_gpu_seconds(sim, state, accidents):
    """All training is paid for, and nothing but time in which a pod held its GPUs."""
    assert state.gpu_seconds == pytest.approx(sum(trial.gpu_seconds for trial in state.trials))
    if accidents.names & _UNSEEN:  # time that the engine cannot know of
        return
    pods = sim.cluster.pods
    trained = sum(pod.trained * pod.job.request.gpus for pod in pods)
    # A message is dated by its arrival.
    slack = len(pods) * (8 if accidents.names & {"network_flaky", "network_down"} else 0.5)
    assert trained - slack <= state.gpu_seconds <= sim.gpu_seconds_held + slack


def _check_checkpoints(sim, state, undisturbed, damaged):
    for trial in state.trials:
        saved = load_checkpoint(sim.store, trial.checkpoint)
        assert int(saved["batches"]) == trial.scored.number * BATCHES
        if not any(
            pod.job.has_strays
            for pod in sim.cluster.pods
            if trial.number in {pod.trial, *pod.trials}
        ):
            assert len(list_checkpoints(sim.store, trial.number)) <= 2
        # Work that neither the engine nor the store would take cannot be kept.
        unstored = sum(n for (number, _), n in sim.unstored.items() if number == trial.number)
        intervals = trial.attempts - 1 + (trial.number in damaged) + unstored
        # A worker that is cut off trains on, unaware that its trial has met stopWhen.
        needed = sim.steps if trial.message else undisturbed[trial.number]
        assert sim.worked[trial.number] <= (needed + intervals) * sim.step_seconds
