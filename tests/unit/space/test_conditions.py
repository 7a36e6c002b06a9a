"""`spec.forbid`."""

import pytest

from nasop.api.errors import SpecError
from nasop.client.search import Search
from nasop.space import Space
from tests.simulation.specs import SCORE, builtin, objective, program

OPTIMIZERS = {"choice": [{"name": "sgd", "momentum": {"choice": [0, 0.9]}}, {"name": "adam"}]}
PARAMETERS = {"units": {"choice": [8, 16]}, "depth": {"int": [1, 2]}, "opt": OPTIMIZERS}


def forbidden(condition):
    space = Space(program(parameters=PARAMETERS, forbid=[condition]))
    found = (each.parameters for each in space.enumerate() if space.forbidding(each))
    return [(p["units"], p["depth"], p["opt"].get("momentum")) for p in found]


@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        ("units * depth > 16", lambda u, d, m: u * d > 16),
        ("8 < units * depth <= 16", lambda u, d, m: u * d == 16),
        ("opt.name == 'adam' and not depth == 1", lambda u, d, m: m is None and d == 2),
        ("opt['name'] in ['sgd'] or units != 8", lambda u, d, m: m is not None or u == 16),
        ("opt.momentum < 0.5", lambda u, d, m: m == 0),
        ("not opt.momentum < 0.5", lambda u, d, m: m == 0.9),
    ],
)
def test_a_condition_holds_only_for_values_that_a_config_has(condition, holds):
    every = [(u, d, m) for u in (8, 16) for d in (1, 2) for m in (0, 0.9, None)]
    assert sorted(forbidden(condition), key=str) == sorted((c for c in every if holds(*c)), key=str)


@pytest.mark.parametrize(
    ("condition", "cause"),
    [
        ("unit > 8", 'unknown parameter "unit"; did you mean "units"?'),
        ("opt.momentun > 0", "names a value that no config has"),
        ("opt.name == adam", 'unknown parameter "adam"'),
        ("units * depth", "is not true or false"),
        ("opt.name > 3", "is not a number"),
        ("units = 8", ""),
        ("__import__('os').getpid() > 0", "is not allowed"),
    ],
)
def test_a_condition_that_makes_no_sense_is_refused(condition, cause):
    with pytest.raises(SpecError) as refusal:
        program(parameters=PARAMETERS, forbid=["depth > 5", condition])
    assert refusal.value.path == "spec.forbid[1]"
    assert cause in refusal.value.cause


def test_a_condition_reaches_into_the_training():
    space = Space(builtin(forbid=["training.optimizer.lr > 0.05"]))
    verdicts = [
        space.forbidding(space.replay({"training.optimizer.lr": lr})) for lr in (0.01, 0.09)
    ]
    assert list(map(bool, verdicts)) == [False, True]


def test_an_initial_point_that_is_forbidden_is_refused():
    with pytest.raises(SpecError, match=r"initial\[0\]: is ruled out by spec.forbid\[0\], x > 0.5"):
        program(forbid=["x > 0.5"], search={"initial": [{"x": 0.9}]})


@pytest.mark.parametrize("algorithm", ["auto", "tpe", "random", "grid", "evolution", "sobol"])
def test_forbidden_configs_cost_no_trial(algorithm):
    search = Search(
        {
            "objectives": objective(),
            "parameters": {"units": {"int": [1, 4]}, "depth": {"int": [1, 4]}},
            "forbid": ["units * depth > 4"],
            "search": {"algorithm": algorithm},
        }
    )
    tried = []
    while trial := search.ask():
        tried.append(size := trial.parameters["units"] * trial.parameters["depth"])
        search.tell(trial, {SCORE: size})
    assert sorted(tried) == [1, 2, 2, 3, 3, 4, 4, 4]
