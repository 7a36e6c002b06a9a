"""All that the release offered is still there."""

import re

import pytest

from tests.local.laptop import CHECKOUT
from tests.release import runs, surface
from tests.release.pinned import SURFACE


@pytest.mark.parametrize("part", surface.PARTS)
def test_nothing_is_gone(part):
    [section] = re.findall(rf"(?m)^\[{part}\]\n((?:.+\n)+)", SURFACE.read_text())
    assert sorted(set(section.splitlines()) - set(surface.PARTS[part](CHECKOUT))) == []


def test_its_examples_are_still_valid(laptop):
    files = list((laptop.folder / "examples").glob("*.yaml"))
    assert len(files) == 16
    # Validating is slow, and another test does it for those that today's examples still equal.
    today = {file.read_text() for file in (CHECKOUT / "examples").glob("*.yaml")}
    files = [file for file in files if file.name == "digits.yaml" or file.read_text() not in today]
    assert laptop.nasop("validate", *files).count(" is valid") == len(files)


def test_its_searchers_and_schedulers_are_still_known(laptop):
    plain = "auto cmaes evolution grid mcts nsga2 random reinforce sobol sracos tpe"
    fields = [{"search": {"algorithm": name}} for name in plain.split()]
    stoppers = "asha hyperband median none pbt plateau"
    fields += [{"scheduler": {"algorithm": name, "maxSteps": 9}} for name in stoppers.split()]
    spec = runs.sdk() | {"parameters": {"x": {"int": [1, 99]}, "y": {"int": [1, 99]}}}
    spec["budget"] = {"trials": 20}
    files = [
        (laptop.folder / laptop.write(spec | each)).rename(laptop.folder / f"{number}.yaml")
        for number, each in enumerate(fields)
    ]
    assert laptop.nasop("validate", *files).count(" is valid") == len(files)
