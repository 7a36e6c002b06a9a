"""What real parsers make of a program's arguments."""

import argparse
import json

import pytest

from nasop.api.errors import SpecError, validate
from nasop.api.trial import TrialSpec
from nasop.engine.runtime.command import build_launch


def launch(parameters, **fields):
    trial = TrialSpec(**{"command": ["train"]} | fields)
    return build_launch(trial, parameters=parameters, number=0, seed=0, tag="", checkpoint_dir="")


def flags(value, **style):
    return launch({"v": value}, flags={"v": "${params.v}"}, flagStyle=style).args


def parsed(arguments, **settings):
    parser = argparse.ArgumentParser()
    parser.add_argument("--v", **settings)
    return parser.parse_args(arguments).v


NEGATABLE = {"action": argparse.BooleanOptionalAction}


@pytest.mark.parametrize(
    ("style", "value", "settings", "expected"),
    [
        ({}, True, {"action": "store_true"}, ["--v"]),
        ({"booleans": "bare"}, False, {"action": "store_true"}, []),
        ({"booleans": "negated"}, False, NEGATABLE | {"default": True}, ["--no-v"]),
        ({"booleans": "negated"}, True, NEGATABLE, ["--v"]),
        ({"booleans": "value"}, False, {"type": json.loads, "default": True}, ["--v=false"]),
        ({"booleans": "value", "syntax": "space"}, True, {"type": json.loads}, ["--v", "true"]),
        ({"nulls": "value"}, None, {"type": json.loads, "default": 3}, ["--v=null"]),
        ({"syntax": "space"}, -2e-7, {"type": float}, ["--v", "-0.0000002"]),
        ({"syntax": "space"}, "-O2", {}, ["--v=-O2"]),
        ({"syntax": "space"}, "", {}, ["--v", ""]),
        ({}, [8, 1.0], {"type": json.loads}, ["--v=[8,1.0]"]),
        ({"lists": "separate"}, [8, 4], {"nargs": "+", "type": int}, ["--v", "8", "4"]),
        ({"lists": "separate"}, [-1e-6], {"nargs": "+", "type": float}, ["--v", "-0.000001"]),
        ({"lists": "separate"}, [], {"nargs": "*", "default": [1]}, ["--v"]),
        ({"lists": "repeated"}, [8, 4], {"action": "append", "type": int}, ["--v=8", "--v=4"]),
    ],
)
def test_argparse_gets_the_value(style, value, settings, expected):
    assert flags(value, **style) == expected
    assert repr(parsed(expected, **settings)) == repr(value)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (False, "false"),
        (None, "null"),
        (1.0, "1.0"),
        ("org/model-1.5", "org/model-1.5"),
        ("a,b=c", "'a,b=c'"),
        ("007", "'007'"),
        ("True", "'True'"),
        ("it's\\", "'it\\'s\\\\'"),
        ({"k": [1, "a b"]}, "{k:[1,'a b']}"),
    ],
)
def test_hydra_gets_overrides_in_its_own_grammar(value, text):
    assert flags(value, syntax="hydra") == [f"v={text}"]
    parser = argparse.ArgumentParser()
    parser.add_argument("overrides", nargs="*")  # as Hydra collects them
    assert parser.parse_args(flags(value, syntax="hydra")).overrides == [f"v={text}"]


def test_hydra_takes_no_other_booleans():
    with pytest.raises(SpecError, match="hydra has its own"):
        validate(TrialSpec, {"flagStyle": {"syntax": "hydra", "booleans": "negated"}})


@pytest.mark.parametrize("number", [-3e-9, -1.5e-300, -2e16, -1e22, 4e-5, 2.0])
def test_no_number_looks_like_an_option(number):
    built = launch({"v": number}, args=["--v", "${params.v}"])
    assert parsed(built.args, type=float) == number
    assert built.env[-1]["value"] == f'{{"v":{built.args[1]}}}'


def test_a_list_in_args_is_separated_too():
    built = launch({"v": [1, 2]}, args=["--v", "${params.v}"], flagStyle={"lists": "separate"})
    assert built.args == ["--v", "1", "2"]


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        (["--decay", "${params.o.decay}", "--lr", "1"], ["--lr", "1"]),
        (["--warm-up", "${params.o.warm_up}"], []),
        (["--o.decay", "${params.o.decay}"], []),
        (["--w", "${params.w[0]}", "${params.w[1]}"], ["--w", "8"]),
        (["--decay", "${params.o.decay}", "${params.w[0]}"], ["--decay", "8"]),
        (["--amp", "${params.o.extra}"], ["--amp"]),
        (["--amp", "--decay=${params.o.decay}"], ["--amp"]),
    ],
)
def test_an_option_goes_with_the_inactive_value_that_it_names(args, expected):
    assert launch({"o": {}, "w": [8]}, args=args).args == expected
    built = launch({"o": {}, "w": [8]}, command=["train", args[0]], args=args[1:])
    assert built.command + built.args == ["train", *expected]
