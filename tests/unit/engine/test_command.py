import json
import re
from types import SimpleNamespace

import pytest

from nasop.api.errors import SpecError
from nasop.api.spec import Spec
from nasop.api.trial import TrialSpec
from nasop.engine.runtime import check_references, runtime_of, trial_tag
from nasop.engine.runtime.command import build_launch
from nasop.engine.runtime.tags import MAX_TAG
from tests.simulation.specs import program
from tests.unit.space.spaces import space_of

PARAMETERS = {
    "lr": 0.001,
    "units": [64.0, 32],
    "optimizer": {"name": "adam", "beta": 0.9},
    "on": True,
    "off": False,
    "zero": 0,
    "model.depth": 3,
    "model": {"a.b": [5]},
    "nothing": None,
    "huge": 1e23,
    "text": "${params.lr} $(HOME) \\1 'q'",
}


def launch(**fields):
    trial = TrialSpec(**{"command": ["train"]} | fields)
    return build_launch(
        trial, parameters=PARAMETERS, number=7, seed=42, tag="7_a=1", checkpoint_dir="/saved"
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("--lr=${params.lr}", "--lr=0.001"),
        ("${params.optimizer.name}", "adam"),
        ("${params.units.0}x${params.units[1]}", "64.0x32"),
        ("${params.model.depth} ${params.model.a.b[0]}", "3 5"),
        ("${params.units}", "[64.0,32]"),
        ("${params.optimizer}", '{"beta":0.9,"name":"adam"}'),
        ("${params.on} ${params.off} ${params.nothing}", "true false null"),
        ("${params.huge}", "1" + "0" * 23),
        ("${trial.number} ${trial.seed} ${trial.tag} ${trial.checkpointDir}", "7 42 7_a=1 /saved"),
        ("${params.text}", PARAMETERS["text"]),
        ("<${params.text}>", f"<{PARAMETERS['text']}>"),
        ("$HOME ${HOME} $(A) $$ ${params.lr", "$HOME ${HOME} $(A) $$ ${params.lr"),
        ("", ""),
    ],
)
def test_references_are_replaced_once_and_other_text_is_left(text, expected):
    built = launch(command=["train", text], args=[text], env=[{"name": "A", "value": text}])
    assert built.command == ["train", expected]
    assert built.args == [expected]
    assert built.env[0] == {"name": "A", "value": expected}


@pytest.mark.parametrize("path", ["optimizer.momentum", "units.2", "lr.deeper", "nothing.deeper"])
def test_whatever_cites_an_inactive_value_is_dropped(path):
    text = f"x=${{params.{path}}}"
    built = launch(
        command=["train", text],
        args=[text, "kept"],
        flags={"x": text},
        env=[{"name": "X", "value": text}],
    )
    assert built.command + built.args == ["train", "kept"]
    assert [entry["name"] for entry in built.env] == ["NASOP_PARAMS"]


def test_flags_follow_the_arguments_in_sorted_order():
    flags = {name: f"${{params.{name}}}" for name in ("zero", "on", "off", "nothing", "lr")}
    flags |= {"bare": True, "no": False, "n": 1.0, "s": "is ${params.on}", "l": ["${params.lr}"]}
    expected = ["--bare", "--l=[0.001]", "--lr=0.001", "--n=1", "--on", "--s=is true", "--zero=0"]
    assert launch(args=["first"], flags=flags).args == ["first", *expected]


def test_the_environment_gains_the_parameters_and_keeps_value_from():
    secret = {"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}}
    kept, added = launch(env=[secret]).env
    assert kept == secret
    assert added["name"] == "NASOP_PARAMS"
    assert json.loads(added["value"]) == PARAMETERS | {"huge": 10**23}


@pytest.mark.parametrize(
    ("fields", "path", "cause"),
    [
        ({"command": ["a", "${params.lrr}"]}, "command[1]", 'did you mean "lr"?'),
        ({"args": ["${params.o.nmae}"]}, "args[0]", 'did you mean "o.name"?'),
        ({"args": ["${params.y}"]}, "args[0]", 'bare key y as true, so quote it: "y"'),
        ({"flags": {"x": {"param": "b"}}}, "flags.x", "${params.b} names nothing"),
        ({"flags": {"x": {"param": True}}}, "flags.x.param", "quote the name"),
        ({"flags": {"x": [{"choice": [1, 2]}]}}, "flags.x[0]", "under spec.parameters"),
        ({"flags": {"--x": 1}}, "flags.--x", "without dashes"),
        ({"flags": {"": 1}}, "flags", "needs a name"),
        ({"args": ["${trial.sead}"]}, "args[0]", 'did you mean "seed"?'),
        ({"flags": {"x": "${params.}"}}, "flags.x", "names nothing"),
        ({"env": [{"name": "A", "value": "${params.b}"}]}, "env[0].value", "names nothing"),
        ({"args": ["a\0b"]}, "args[0]", "NUL"),
    ],
)
def test_a_bad_reference_is_refused_with_its_path(fields, path, cause):
    space = space_of({"lr": 1, "true": 2, "o": {"name": "sgd", "momentum": 0}})
    with pytest.raises(SpecError) as error:
        check_references(TrialSpec(**{"command": ["a"]} | fields), space)
    assert error.value.path == f"spec.trial.{path}"
    assert cause in error.value.cause


@pytest.mark.parametrize("path", ["a[0].b", "a.0.b", "model.depth", "model.c.d"])
def test_a_reference_is_followed_through_lists_and_keys_with_dots(path):
    space = space_of({"a": [{"b": 1}], "model.depth": 2, "model": {"c.d": 3, "e": 4}})
    check_references(TrialSpec(command=[f"${{params.{path}}} ${{trial.tag}} ${{OTHER}}"]), space)
    with pytest.raises(SpecError, match="names nothing"):
        check_references(TrialSpec(command=[f"${{params.{path}.deeper}}"]), space)


def test_a_flag_may_cite_a_parameter_as_a_space_does():
    flags = {name: {"param": name} for name in ("lr", "on", "off", "optimizer.momentum")}
    flags |= {"param": "text", "map": {"k": [{"param": "zero"}]}}
    assert launch(flags=flags).args == ["--lr=0.001", '--map={"k":[0]}', "--on", "--param=text"]


def test_a_tag_shows_last_keys_in_the_order_of_their_paths():
    assert trial_tag(7, {"b.layers[1].units": 256, "a.lr": 0.001}) == "7_lr=0.0010,units=256"
    assert trial_tag(0, {"widths[0]": 8, "x": True}) == "0_widths=8,x=true"
    assert trial_tag(3, {}) == "3"


def test_a_tag_is_a_safe_short_file_name_of_whole_pairs():
    assert trial_tag(1, {"a b": "../x\n"}) == "1_a_b=_x_"
    tag = trial_tag(1, {f"key{number}": 123456 for number in range(100)})
    assert len(tag) <= MAX_TAG
    assert re.fullmatch(r"1_(key\d+=123456,?){5,}", tag)


@pytest.mark.parametrize(
    "values",
    [
        [1e-5, 2e-5, 1.2345e-5, 0.0, -1e-5],
        [0.9999, 0.99999, 0.9999999, 1.0],
        [1e40, 2e40],
        [f"organisation/a-very-long-family-name-{size}b" for size in (1, 3)],
    ],
)
def test_a_tag_tells_values_apart(values):
    tags = {trial_tag(1, {"v": value}) for value in values}
    assert len(tags) == len(values)
    assert all(re.fullmatch(r"1_v=[\w.-]{1,32}", tag) for tag in tags)


def test_a_tag_shows_a_draw_to_six_digits():
    assert trial_tag(1, {"lr": 1e-4 / 3}) == "1_lr=3.33333e-05"


def test_a_trial_of_an_earlier_release_keeps_its_tag_and_its_values():
    trial = SimpleNamespace(number=1, seed=0, decisions={"lr": 1e-5}, parameters={"n": 32.0})
    backend = SimpleNamespace(worker_dir=str, checkpoint_dir=str)
    fields = {"command": ["${trial.tag}", "${params.n}"]}
    objectives = [{"metric": "loss", "direction": "minimize"}]
    runtime = runtime_of(Spec.model_validate({"objectives": objectives, "trial": fields}))
    for trial.value_format, expected in (1, ["1_lr=0.0000", "32"]), (2, ["1_lr=1e-05", "32.0"]):
        assert runtime.launch(0, trial, backend, None).command == expected


def test_a_new_trial_names_its_records_by_the_new_tag(simulate):
    sim = simulate(program(parameters={"lr": {"choice": [2e-6]}}))
    sim.run_to_end()
    assert any("/0_lr=2e-06/" in key for key in sim.store.keys(""))
