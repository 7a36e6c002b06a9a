"""The tutorials, as far as they need no cluster."""

import re

import pytest

from tests.tutorials import Tutorial, assert_shown


def test_output_may_differ_from_what_is_shown_in_its_numbers_and_trimmed_parts_alone():
    printed = "Trial 12  took 1m2s\nloss=1e-05 in /a/b\n"
    assert_shown("Trial 3 took 59s\nloss=0.3 in ...\n", printed)
    for shown in "Trial 3 lasted 59s", "Trial 3", "loss=0.3 in ...\nTrial 3 took 59s":
        with pytest.raises(AssertionError):
            assert_shown(shown, printed)


def test_a_function_is_tuned(laptop):
    first, *_ = Tutorial("function", laptop.folder, laptop.env).follow()
    default, tuned = map(float, re.findall(r"Test error, \w+: (.*)", first))
    assert tuned < default - 3
    laptop.store = str(laptop.folder / "runs")
    assert [trial["state"] for trial in laptop.trials(name="diabetes")] == ["Succeeded"] * 30
    assert "epsilon" in (laptop.folder / "diabetes.html").read_text()
