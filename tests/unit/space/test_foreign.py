"""Ranges in the syntax of other tuners."""

import pytest

from nasop.space.foreign import foreign_range
from nasop.space.misreadings import foreign_ranges
from tests.unit.space.spaces import refusal, space_of

NNI, WANDB, RAY, OPTUNA = "NNI", "Weights & Biases", "Ray Tune", "Optuna"


@pytest.mark.parametrize(
    ("value", "tuner", "decision"),
    [
        ({"_type": "choice", "_value": ["a", "b"]}, NNI, {"choice": ["a", "b"]}),
        ({"_type": "randint", "_value": [1, 9]}, NNI, {"int": [1, 8]}),
        ({"_type": "quniform", "_value": [0, 1, 0.1]}, NNI, {"uniform": [0, 1, 0.1]}),
        ({"_type": "loguniform", "_value": [0.01, 1]}, NNI, {"logUniform": [0.01, 1]}),
        ({"_type": "lognormal", "_value": [0, 2]}, NNI, {"logNormal": [0, 2]}),
        ({"min": 1, "max": 9}, WANDB, {"int": [1, 9]}),
        ({"min": 0.1, "max": 9}, WANDB, {"uniform": [0.1, 9]}),
        ({"distribution": "int_uniform", "min": 1, "max": 9}, WANDB, {"int": [1, 9]}),
        (
            {"distribution": "log_uniform_values", "min": "1e-3", "max": 1},
            WANDB,
            {"logUniform": [0.001, 1]},
        ),
        ({"distribution": "log_uniform", "min": -1, "max": 0}, WANDB, {"logUniform": [0.3679, 1]}),
        ({"distribution": "normal", "mu": 1, "sigma": 2}, WANDB, {"normal": [1, 2]}),
        ({"distribution": "categorical", "values": [1, 2]}, WANDB, {"choice": [1, 2]}),
        ({"values": [1, 2]}, WANDB, {"choice": [1, 2]}),
        ({"grid_search": [1, 2]}, RAY, {"choice": [1, 2]}),
        ("tune.loguniform(1e-4, 1e-1)", RAY, {"logUniform": [0.0001, 0.1]}),
        ("ray.tune.choice(['a', 'b'])", RAY, {"choice": ["a", "b"]}),
        ("tune.qrandint(lower=8, upper=64, q=8)", RAY, {"int": [8, 64, 8]}),
        ("tune.sample_from(lambda spec: 1)", RAY, None),
        ("trial.suggest_float('lr', 0.01, 1, log=True)", OPTUNA, {"logUniform": [0.01, 1]}),
        ("trial.suggest_int('n', 2, 8, step=2)", OPTUNA, {"int": [2, 8, 2]}),
        ("trial.suggest_categorical('a', [1, 2])", OPTUNA, {"choice": [1, 2]}),
        ("IntDistribution(low=1, high=8, log=True)", OPTUNA, {"logInt": [1, 8]}),
        ({"type": "float", "low": 0, "high": 1}, OPTUNA, {"uniform": [0, 1]}),
        ({"type": "categorical", "choices": [1, 2]}, OPTUNA, {"choice": [1, 2]}),
        (
            {"name": "FloatDistribution", "attributes": {"low": 0, "high": 1}},
            OPTUNA,
            {"uniform": [0, 1]},
        ),
        ("hp.uniform('x', 0, 1)", "Hyperopt", {"uniform": [0, 1]}),
        ("interval(0, 1)", "another tuner", {"uniform": [0, 1]}),
    ],
)
def test_a_range_is_recognised_and_given_in_our_form(value, tuner, decision):
    found = foreign_range(value)
    assert (found.tuner, found.decision) == (tuner, decision)
    space_of({"x": decision})
    [warning] = foreign_ranges({"deep": [value]}, "spec.parameters.x")
    assert warning.startswith(f"spec.parameters.x.deep[0] is a range in the syntax of {tuner}")


@pytest.mark.parametrize(
    "value",
    [
        "uniform",
        "nn.Linear(3, 4)",
        "float(3)",
        {"min": 0, "max": 1, "column": "age"},
        {"min": {"int": [0, 1]}, "max": 5},
        {"type": "clip", "min": 0, "max": 1},
        {"name": "labels", "values": [1, 2]},
        {"const": {"min": 0, "max": 1}},
        {"choice": [{"min": 0, "max": 1}, {"min": -1, "max": 1}]},
        {},
    ],
)
def test_plain_data_gets_no_warning(value):
    assert not list(foreign_ranges(value, "spec.parameters.x"))


def test_a_form_that_is_refused_also_gets_ours():
    assert "Weights & Biases; write {choice: [1, 2]}" in refusal({"x": {"values": [1, 2]}}).cause


@pytest.mark.parametrize(
    ("value", "decision"),
    [
        ({"value": 10}, {"choice": [10]}),
        ({"distribution": "constant", "value": 3}, {"choice": [3]}),
        ("range(1,10)", {"int": [1, 9]}),
        ("tag(log, interval(0.001, 1))", {"logUniform": [0.001, 1]}),
        ("tag(log, int(interval(1, 64)))", {"logInt": [1, 64]}),
    ],
)
def test_hydras_sweeps_and_wrapped_constants_are_recognised(value, decision):
    assert foreign_range(value).decision == decision
