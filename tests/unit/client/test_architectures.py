"""Files of architectures, and the experiments that follow from a run."""

import json
from types import SimpleNamespace

import pytest

from nasop.api.errors import SpecError
from nasop.client import follow_ups
from nasop.client.architectures import read_architectures
from nasop.client.yaml_files import read_yaml
from nasop.space import Space
from tests.simulation.specs import builtin, program

CELLS = {"layers": [{"nb201": {"cells": 1}}, {"globalAvgPool": {}}, {"dense": {"units": 10}}]}
CELL = "|nor_conv_3x3~0|+|none~0|none~1|+|skip_connect~0|none~1|none~2|"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text", [f"# Arch 0\r\n- '{CELL}'\r\n", json.dumps([{"genotype": CELL, "metrics": {}}])]
)
def test_what_derive_prints_is_read_back(tmp_path, text, encoding):
    (file := tmp_path / "a.yaml").write_bytes(text.encode(encoding))
    [found] = read_architectures(file, Space(builtin(model=CELLS, training={})), {})
    assert found.text == CELL


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"genotype: {CELL}", "starts with [|] or > needs quotes"),
        ("perfs: {loss: .nan}", "a.yaml: perfs.loss: must be a finite number"),
    ],
)
def test_a_mistake_in_a_file_is_named(tmp_path, text, message):
    (file := tmp_path / "a.yaml").write_text(text)
    with pytest.raises(SpecError, match=message):
        read_yaml(file)


@pytest.mark.parametrize("options", [{"epochs": 9}, {"trial": 0, "parts": ["weights"]}])
def test_a_program_is_not_given_options_that_never_reach_it(options):
    run = SimpleNamespace(name="mine", state=SimpleNamespace(manifest=program()))
    with pytest.raises(SpecError, match="need the built-in trainer"):
        follow_ups.training(run, {"parameters.x": 0.5}, **options)
