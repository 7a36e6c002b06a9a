import pytest

from nasop.api.errors import SpecError
from nasop.results import find_run, select
from tests.simulation.simulation import Simulation
from tests.simulation.specs import CRASH, SCORE, builtin, curves


@pytest.fixture(scope="module")
def trials():
    metrics = curves([0.5] * 3, [CRASH], [0.9] * 3, [0.1] * 3)
    with Simulation(builtin(budget={"trials": 4}), metrics) as sim:
        sim.run_to_end()
        return find_run(sim.root, "default", "test").trials()


@pytest.mark.parametrize(
    ("conditions", "sort", "numbers"),
    [
        ([], SCORE, [3, 0, 2, 1]),
        ([], f"-metrics.{SCORE}", [2, 0, 3, 1]),
        (["state=failed"], None, [1]),
        (["state=Crashed"], None, [1]),
        (["state != Failed", f"{SCORE}>=0.5"], "-number", [2, 0]),
        ([f"{SCORE}<1"], None, [0, 2, 3]),
        (["number=2.0"], None, [2]),
        (["cause="], None, [0, 2, 3]),
    ],
)
def test_trials_are_filtered_and_sorted_with_the_unknown_last(trials, conditions, sort, numbers):
    assert [trial["number"] for trial in select(trials, conditions, sort)] == numbers


@pytest.mark.parametrize(
    ("conditions", "sort", "message"),
    [
        ([], "val_acuracy", f'did you mean "{SCORE}"'),
        (["Failed"], None, "is no condition"),
        (["step>three"], None, 'needs a number, not "three"'),
    ],
)
def test_a_choice_that_makes_no_sense_says_why(trials, conditions, sort, message):
    with pytest.raises(SpecError, match=message):
        select(trials, conditions, sort)
