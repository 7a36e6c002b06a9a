"""What a newcomer meets after a first search."""

import pytest

import nasop
import nasop_trial
from nasop_trial.errors import Invalid
from tests.local.laptop import program

FIRST_FAILS = """
if number == 0:
    raise KeyError("no such column")
print(f"loss={params['x']}")
"""


@pytest.mark.parametrize("package", [nasop, nasop_trial])
def test_dir_lists_the_public_names(package):
    assert {"load_model", *package.__all__} <= set(dir(package))


@pytest.mark.parametrize(
    ("failures", "status"), [(1, 0), pytest.param(0, 1, marks=pytest.mark.thorough)]
)
def test_a_finished_search_shows_old_failures_as_old(laptop, failures, status):
    spec = program(FIRST_FAILS, budget={"trials": 2, "failures": failures})
    first, again = laptop.run(spec, status), laptop.run(spec, status)
    assert "Traceback" in first
    assert "earlier" not in first
    assert "No new trial" not in first
    assert "Traceback" not in again
    assert "Trial 0 Failed (earlier) Crashed: " in again
    assert "KeyError: 'no such column'" in again
    assert "No new trial has run." in again

    with pytest.raises(Invalid, match="`nasop checkpoint demo` downloads"):
        nasop.load_model("demo", laptop.store, trial=0)
