"""What can be told about a spec's values before any trial runs."""

import pytest
from typer.testing import CliRunner

from nasop.api.documents import read_documents
from nasop.api.errors import SpecError
from nasop.api.spec import Spec
from nasop.cli import app
from nasop.engine.runtime import runtime_of, spec_warnings
from nasop.engine.validation import check_spec
from tests.simulation.specs import program

PARAMETERS = {
    "ema": {"choice": [True, False]},
    "depth": {"choice": [None, 3]},
    "off": False,
    "lr": {"uniform": [0, 1]},
    "plan": {"choice": [{"kind": "flat"}, {"kind": "step", "gamma": 0.1, "extra": "--fast"}]},
}
EMA, DEPTH, GAMMA = "${params.ema}", "${params.depth}", "${params.plan.gamma}"


def spec_of(parameters=PARAMETERS, **trial):
    objectives = [{"metric": "loss", "direction": "minimize"}]
    trial = {"command": ["train"]} | trial
    return Spec.model_validate({"objectives": objectives, "parameters": parameters, "trial": trial})


@pytest.mark.parametrize(
    ("trial", "words"),
    [
        ({"flags": {"ema": EMA}}, "flags.ema is left out when it is false"),
        ({"flags": {"ema": {"param": "ema"}}, "flagStyle": {"syntax": "space"}}, "--no-ema"),
        ({"flags": {"depth": DEPTH}}, "Set trial.flagStyle.nulls"),
        ({"args": ["-g", GAMMA, "--x"]}, "-g is left without a value"),
        ({"args": ["--set", f"gamma={GAMMA}"]}, "--set is left without a value"),
        ({"args": [GAMMA, "${params.lr}"]}, "the next argument takes its place"),
        ({"flags": {"both": ["${params.lr}", GAMMA]}}, "and ${params.lr} with it"),
    ],
)
def test_a_value_that_would_not_reach_the_program_is_warned_of(trial, words):
    [warning] = runtime_of(spec_of(**trial)).warnings()
    assert words in warning


@pytest.mark.parametrize(
    "trial",
    [
        {"flags": {"ema": EMA}, "flagStyle": {"booleans": "bare"}},
        {"flags": {"depth": DEPTH}, "flagStyle": {"nulls": "omit"}},
        {"flags": {"ema": EMA, "depth": DEPTH}, "flagStyle": {"syntax": "hydra"}},
        {"flags": {"a": False, "b": "${params.off}", "gamma": GAMMA}},
        {"args": ["--ema", EMA, "--gamma", GAMMA, "--lr", "${params.lr}"]},
        {"args": ["--amp", f"--gamma={GAMMA}", "data.csv"]},
        {"args": ["--amp", "${params.plan.extra}"]},
        {"args": [f"gamma={GAMMA}", "lr=${params.lr}"]},
    ],
)
def test_a_command_line_that_is_right_gets_no_warning(trial):
    assert runtime_of(spec_of(**trial)).warnings() == []


def test_they_are_worked_out_once_and_forgotten_with_the_spec(monkeypatch):
    spec = spec_of(flags={"ema": EMA})
    first, key = runtime_of(spec).warnings(), id(spec)
    monkeypatch.setattr(spec_warnings, "Space", None)
    assert runtime_of(spec).warnings() == first
    del spec
    assert key not in spec_warnings._known


def test_a_status_shows_each_kind_and_counts_the_rest(simulate):
    parameters = {f"p{i}": {"_type": "uniform", "_value": [0, i]} for i in range(1, 9)}
    warnings = simulate(program(parameters=parameters | {"false": 1})).run_to_end().warnings
    assert "write {uniform: [0, 1]}" in warnings[0]
    assert 'has a key named "false"' in warnings[1]
    assert warnings[2].endswith("nasop validate shows 6 more warnings.")


def test_validate_warns_of_words_that_yaml_takes_for_booleans(tmp_path):
    (file := tmp_path / "grid.yaml").write_text(
        "apiVersion: nasop.dev/v1alpha1\nkind: NASExperiment\nmetadata: {name: grid}\nspec:\n"
        "  objectives: [{metric: loss, direction: minimize}]\n"
        "  parameters: {shape: {m: 2, n: {int: [1, 4]}}, saving: {choice: [epoch, no]}}\n"
        "  trial: {command: [train]}\n"
    )
    result = CliRunner().invoke(app, ["validate", str(file)])
    assert result.exit_code == 0
    assert 'spec.parameters.shape has a key named "false"' in result.stderr
    assert "line 6, column 74: YAML, as kubectl reads it, takes no for false" in result.stderr


def test_booleans_that_are_meant_get_no_warning():
    read_documents(b"a: [yes, no]\nb: [auto, true]\nc: [x, 'y']", pytest.fail)


@pytest.mark.parametrize("a", [{"int": [1, 3]}, {"uniform": [1, 2]}, {"int": [1, 10**9]}, 4])
@pytest.mark.parametrize("text", ["1 / (a - a)", "[1, 2][a + 5]"])
def test_a_space_without_any_config_is_refused(a, text, monkeypatch):
    monkeypatch.setattr("nasop.space.space._HOPELESS_DRAWS", 100)
    with pytest.raises(SpecError, match=r"spec\.parameters\.b\.expr: no config can be drawn"):
        check_spec(spec_of({"a": a, "b": {"expr": text}}))


@pytest.mark.parametrize("text", ["1 / a", "1 / (a % 50 // 49)"])
def test_a_space_with_some_configs_is_valid(text):
    check_spec(spec_of({"a": {"int": [0, 100]}, "b": {"expr": text}}))
