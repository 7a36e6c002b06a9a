"""Hyperband's brackets, the median rule, the plateau rule, and how a rung ranks."""

import random
from collections import Counter

import pytest

from nasop.api.errors import SpecError
from nasop.schedule import Progress
from nasop.schedule.rung import Rung, SortedRung
from tests.simulation.specs import builtin, program
from tests.unit.schedule.driver import Driver


def test_hyperband_shares_trials_among_brackets_as_the_paper_does():
    scheduler = Driver(algorithm="hyperband", maxSteps=27)
    # Each is worse than all before it, so it falls at the first rung of its bracket.
    ends = Counter(scheduler.pruned_at(trial, [trial] * 27) for trial in range(490))
    assert ends[None] == 4
    assert [ends[step] for step in (1, 3, 9, 27)] == pytest.approx([270, 120, 60, 40], abs=7)


def test_the_median_rule_waits_for_rivals_and_then_prunes_the_worse_half():
    scheduler = Driver(algorithm="median", minSteps=2, settings={"minTrials": 3})
    ends = [scheduler.pruned_at(trial, [loss] * 4) for trial, loss in enumerate([1, 2, 9, 3, 1.5])]
    assert ends == [None, None, None, 2, None]


def test_the_median_rule_sets_a_trials_best_against_the_running_means_of_others():
    scheduler = Driver(algorithm="median", minSteps=2, settings={"minTrials": 1})
    scheduler.pruned_at(0, [9, 1, 1, 1])  # 9, 5, 3.7, 3
    assert scheduler.pruned_at(1, [3.5, 99, 99, 99]) == 4


@pytest.mark.parametrize(
    ("fields", "end"),
    [
        ({"settings": {"patience": 2}}, 6),
        ({"settings": {"patience": 2, "minDelta": 0.5}}, 4),
        ({"settings": {"patience": 1}, "minSteps": 7}, 7),
        ({}, None),
    ],
)
def test_plateau_prunes_once_patience_runs_out(fields, end):
    scheduler = Driver(algorithm="plateau", **fields)
    assert scheduler.pruned_at(0, [5, 4, 4, 3.9, 3.9, 4, 4]) == end


def test_standings_count_those_that_dominate_however_entries_are_replaced():
    rung, rng, points = Rung(), random.Random(0), {}
    for _ in range(100):
        trial = rng.randrange(12)
        points[trial] = rng.randrange(4), rng.randrange(4)
        rung.enter(Progress(trial=trial, step=1, losses=points[trial]))
        for trial, (x, y) in points.items():
            better = [p for p in points.values() if p != (x, y) and p[0] <= x and p[1] <= y]
            assert rung.standing(trial) == len(better)


def test_a_sorted_rung_answers_as_the_general_one_does():
    rungs, rng = (Rung(), SortedRung()), random.Random(0)
    for _ in range(200):
        progress = Progress(trial=rng.randrange(30), step=1, losses=(rng.randrange(8),))
        for rung in rungs:
            rung.enter(progress)
        places = rng.randint(0, len(rungs[0].steps))
        general, own = (
            ([*map(r.standing, r.steps)], r.cutoff(places), r.leaders(places)) for r in rungs
        )
        assert own == general


@pytest.mark.parametrize(
    ("make", "scheduler", "field", "words"),
    [
        (program, {"algorithm": "asha", "pause": True}, "pause", "never saves to"),
        (program, {"algorithm": "hyperband", "pause": True, "maxSteps": 9}, "pause", "never saves"),
        (program, {"algorithm": "pbt"}, "algorithm", "needs trial.sdk or metrics.step"),
        (program, {"algorithm": "hyperband"}, "maxSteps", "is required"),
        (builtin, {"algorithm": "median", "pause": True}, "pause", "never pauses"),
        (builtin, {"algorithm": "plateau", "settings": {"patiense": 1}}, "settings", "patience"),
        (builtin, {"algorithm": "asha", "settings": {"patience": 1}}, "settings", "patience"),
    ],
)
def test_what_cannot_be_scheduled_is_refused(make, scheduler, field, words):
    with pytest.raises(SpecError, match=words) as caught:
        make(scheduler=scheduler)
    assert caught.value.path.startswith(f"spec.scheduler.{field}")


def test_a_program_with_a_checkpoint_folder_may_be_paused():
    trial = {"args": ["${trial.checkpointDir}"]}
    program(scheduler={"algorithm": "asha", "pause": True}, trial=trial)
