"""The engine under random accidents. tests/simulation/chaos.py says what is done and checked."""

import logging

import pytest

from tests.simulation.chaos import (
    check_pausing_schedule,
    check_schedule,
    check_sharing_schedule,
    check_steered_schedule,
)

SCHEDULES = 100
SHARING_SCHEDULES = 60
PAUSING_SCHEDULES = 40
STEERED_SCHEDULES = 15


def test_no_schedule_of_accidents_changes_the_outcome(caplog):
    check_each(check_schedule, range(SCHEDULES), caplog)


@pytest.mark.thorough
@pytest.mark.timeout(1800)
def test_nor_do_thousands_more(caplog):
    check_each(check_schedule, range(SCHEDULES, 2500), caplog)
    check_each(check_sharing_schedule, range(SHARING_SCHEDULES, 200), caplog)
    check_each(check_pausing_schedule, range(PAUSING_SCHEDULES, 200), caplog)
    check_each(check_steered_schedule, range(STEERED_SCHEDULES, 200), caplog)


def test_no_schedule_of_accidents_upsets_warm_workers_packs_or_auxiliary_tasks(caplog):
    check_each(check_sharing_schedule, range(SHARING_SCHEDULES), caplog)


def test_no_schedule_of_accidents_strands_a_paused_trial_or_a_child(caplog):
    check_each(check_pausing_schedule, range(PAUSING_SCHEDULES), caplog)


def test_no_schedule_of_accidents_loses_or_repeats_what_a_user_asks_for(caplog):
    check_each(check_steered_schedule, range(STEERED_SCHEDULES), caplog)


def check_each(check, seeds, caplog):
    caplog.set_level(logging.ERROR, "nasop")
    for seed in seeds:
        try:
            check(seed)
        except Exception as error:
            error.add_note(f"To see it alone: {check.__name__}({seed})")
            raise
