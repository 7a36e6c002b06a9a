"""Which step a program's save belongs to."""

import pytest

from nasop.engine.runtime import Timeline


def timeline(*steps, started=0):
    made = Timeline(started)
    for time, step in steps:
        made.add(time, step)
    return made


SLOW = (10, 1), (20, 2), (30, 3)


@pytest.mark.parametrize(
    ("saved", "step"), [(0.5, None), (9.9, 1), (11, 1), (15, None), (19, 2), (31.9, 3), (34, None)]
)
def test_a_save_belongs_to_the_step_that_was_printed_just_before_or_after(saved, step):
    assert timeline(*SLOW).step_near(saved) == step


@pytest.mark.parametrize(
    "made",
    [
        timeline((10, 1), (10.01, 2), (10.02, 3)),
        timeline((10, 1), (20, 1)),
        timeline((10, 5), (20, 6), started=None),
        timeline((5, 1), (10, None)),
        timeline(),
    ],
    ids=["buffered", "one number twice", "start unknown", "after the end", "no step"],
)
def test_what_is_in_doubt_has_no_step(made):
    assert made.step_near(10) is None


@pytest.mark.parametrize(
    ("steps", "saved", "step"),
    [
        (SLOW, 99, 3),
        (SLOW, 29, 3),
        (SLOW, 25, None),
        (SLOW, 20.1, None),
        ([(10, 1), (10, 2)], 13, 2),
        ([(10, 1)], 1, 1),
        ([(10, 1)], -1, None),
        ([(10, 1), (10.02, 2), (10.04, 3)], 10, None),
        ([*SLOW, (40, None)], 41, None),
    ],
)
def test_what_a_program_leaves_at_its_end_is_of_its_last_step(steps, saved, step):
    assert timeline(*steps).last_step_if_before(saved) == step
