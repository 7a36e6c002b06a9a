"""The engine under random accidents. tests/simulation/chaos.py says what is done and checked."""

import logging

import pytest

from tests.simulation.chaos import CHECKS

SCHEDULES = {
    "plain": 70,
    "sharing": 45,
    "warm-program": 25,
    "broken-node": 15,
    "pausing": 35,
    "steered": 15,
    "capped": 15,
}


@pytest.mark.parametrize("kind", CHECKS)
def test_no_schedule_of_accidents_breaks_an_invariant(kind, caplog):
    check_each(kind, range(SCHEDULES[kind]), caplog)


@pytest.mark.parametrize(
    ("kind", "seed"),
    [
        pytest.param("pausing", 16366, id="a program resumes at its end, unheard"),
        pytest.param("warm-program", 48410, id="from a save that the journal lacks"),
        pytest.param("plain", 85026, id="a suspended Job resumes while it is collected"),
        pytest.param("steered", 95849, id="a pod that was given up saves on"),
        pytest.param("plain", 29574, id="two engines write search.log"),
        pytest.param("broken-node", 42417, id="a fault's log cannot be stored"),
    ],
)
def test_nor_do_rare_ones(kind, seed, caplog):
    check_each(kind, [seed], caplog)


@pytest.mark.thorough
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("kind", CHECKS)
def test_nor_do_thousands_more(kind, caplog):
    check_each(kind, range(SCHEDULES[kind], 500), caplog)


def check_each(kind, seeds, caplog):
    caplog.set_level(logging.ERROR, "nasop")
    for seed in seeds:
        try:
            CHECKS[kind](seed)
        except Exception as error:
            error.add_note(f"To see it alone: python -m tests.simulation {seed} 1 --kind {kind}")
            raise
