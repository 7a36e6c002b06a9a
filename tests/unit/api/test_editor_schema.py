"""The JSON Schema, as an editor would apply it."""

import json

import pytest
from jsonschema import Draft7Validator

from nasop.api.documents import read_documents
from nasop.api.load import parse_experiment
from nasop.engine.validation import check_spec
from tests.testbed.tools import ROOT
from tests.unit.api.cases import ACCEPTED, BUILT_IN, REFUSED, ids, manifest

SCHEMA = json.loads((ROOT / "schema/nasexperiment.json").read_text())
# Words of the causes that take more than one field to see.
ACROSS_FIELDS = "needs ", "together with", "exactly one", "different", "above max", "required with"
IN_ONE_FIELD = [
    (changes, path)
    for changes, path, cause in REFUSED
    if not any(words in cause for words in ACROSS_FIELDS)
    and changes != {"budget.duration": "1h\n"}  # `$` admits that in Python, and in no editor
]


def faults(document):
    return [error.json_path for error in Draft7Validator(SCHEMA).iter_errors(document)]


def with_training(training):
    layers = [{"flatten": {}}, {"dense": {"units": 10}}]
    objectives = [{"metric": "val_loss", "direction": "minimize"}]
    return manifest(
        BUILT_IN | {"objectives": objectives, "model.layers": layers, "training": training}
    )


def test_it_is_a_valid_schema():
    Draft7Validator.check_schema(SCHEMA)


@pytest.mark.parametrize("file", sorted(ROOT.glob("examples/**/*.yaml")), ids=lambda f: f.name)
def test_an_example_passes(file):
    for document in read_documents(file.read_bytes()):
        assert document["kind"] != "NASExperiment" or faults(document) == []


@pytest.mark.parametrize("changes", ACCEPTED, ids=ids(ACCEPTED))
def test_what_is_accepted_passes(changes):
    assert faults(manifest(changes)) == []


def test_empty_keys_and_what_a_cluster_adds_pass():
    document = manifest({"trial.resources.cpu": 1}) | {"status": {"phase": "Running"}}
    document["metadata"] |= {"uid": "u", "generation": 2}
    document["spec"] |= {"budget": None, "run": None}
    document["spec"]["objectives"][0]["use"] = None
    assert faults(document) == []


@pytest.mark.parametrize(
    "training",
    [
        {"choice": [{"epochs": 1}, {"epochs": 2}]},
        {"optimizer": "SGD", "schedule": {"choice": ["none", "cosine"]}, "augment": None},
        {"optimizer": {"name": "AdamW", "weight_decay": {"logUniform": [1e-4, "1e-1"]}}},
        {"augment": {"flip": {"choice": [True, False]}}, "batchSize": {"expr": "2 ** 5"}},
    ],
)
def test_training_may_hold_decisions(training):
    document = with_training(training)
    check_spec(parse_experiment(document).spec)
    assert faults(document) == []


@pytest.mark.parametrize(("changes", "path"), IN_ONE_FIELD, ids=ids(IN_ONE_FIELD))
def test_a_fault_in_one_field_is_marked_there_or_on_its_map(changes, path):
    found = faults(manifest(changes))
    assert found
    assert all(f"$.spec.{path}".startswith(each) for each in found)


@pytest.mark.parametrize(
    "training",
    [
        {"epoch": 3},
        {"batch_size": 64},
        {"augment": {"flips": True}},
        {"optimizer": {"lr": {"loguniform": [1e-4, 1e-1]}}},
    ],
)
def test_a_typo_in_training_is_marked(training):
    assert faults(with_training(training))


@pytest.mark.parametrize("head", [{"kind": "Experiment"}, {"apiVersion": "v1"}, {"specs": {}}])
def test_a_wrong_head_is_marked(head):
    assert faults(manifest() | head)
