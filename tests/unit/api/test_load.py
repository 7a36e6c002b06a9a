import contextlib
import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from nasop.api.errors import SpecError
from nasop.api.load import load_experiments
from tests.unit.api.cases import (
    MEANINGS,
    SAVED,
    SAVED_PARAMETERS,
    UNREADABLE,
    ids,
    manifest,
    with_parameters,
)


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("load") / "experiment.yaml"

    def load(content):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_experiments(path)

    return load


def refusal(load, content):
    with pytest.raises(SpecError) as caught:
        load(content)
    return str(caught.value)


@pytest.mark.parametrize(("body", "meaning"), MEANINGS, ids=ids(MEANINGS))
def test_yaml_means_what_it_means_to_kubectl(load, body, meaning):
    (experiment,) = load(with_parameters(body))
    # As text, so that 1, 1.0 and true differ, and so does the order of keys.
    assert json.dumps(experiment.spec.parameters) == json.dumps(meaning)


@pytest.mark.parametrize(("body", "message"), UNREADABLE, ids=ids(UNREADABLE))
def test_unreadable_yaml_is_located(load, body, message):
    assert message in refusal(load, with_parameters(body))


@pytest.mark.parametrize("form", SAVED)
def test_a_file_loads_however_it_was_saved(load, form):
    (experiment,) = load(SAVED[form])
    assert experiment.spec.parameters == SAVED_PARAMETERS


def test_experiments_come_in_the_order_of_the_file(load):
    found = load(yaml.dump_all([manifest(name="b"), manifest(name="a")]))
    assert [experiment.metadata.name for experiment in found] == ["b", "a"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no NASExperiment"),
        ("apiVersion: kubeflow.org/v1beta1\nkind: Experiment", 'only "Experiment"'),
        ("just text", "must be a map"),
        ("spec: {}", "kind: is required"),
        (yaml.dump(manifest() | {"kind": "NasExperiment"}), 'did you mean "NASExperiment"?'),
        (yaml.dump(manifest() | {"apiVersion": "nasop.io/v1"}), 'mean "nasop.dev/v1alpha1"?'),
        (yaml.dump(manifest() | {"metadata": {"nmae": "a"}}), 'did you mean "name"?'),
        (yaml.dump_all([manifest(), manifest({"run": 2})]), "(in experiment 2 of 2)"),
        ("kind: Secret\n---\n\nkind: a: b", "line 4, column 8"),
        ("kind: Secret\n...\nkind: Secret", "line 3, column 1"),
        ("--- kind: Secret", "only a comment may follow ---"),
        ('{"kind": "NASExperiment"\n"spec": {}}', "line 2, column 1"),
        ("kind: a\n# café".encode("cp1252"), "line 2: not valid UTF-8"),
        ("# 上\nkind: a".encode("utf-16")[:-1], "line 2: not valid UTF-16;"),
        (yaml.dump(manifest()).encode("utf-32"), "save the file as UTF-8"),
        (yaml.dump(manifest()).encode("utf-16-le"), "is this UTF-8?"),
    ],
)
def test_a_file_without_a_usable_experiment_says_why(load, content, message):
    assert message in refusal(load, content)


def test_a_missing_file_is_bad_input(tmp_path):
    with pytest.raises(SpecError, match="No such file"):
        load_experiments(tmp_path / "absent.yaml")


def nested_aliases(first, shape, levels):
    rows = [f"a{n}: &a{n} " + shape.replace("*", f"*a{n - 1}") for n in range(1, levels)]
    return "\n".join([f"a0: &a0 {first}", *rows])


WIDE_MAP = json.dumps({f"k{n}": n for n in range(1000)})
PAST_A_LIMIT = {
    "size": (with_parameters("a: " + "x" * 2**20), "larger than 1 MiB"),
    "nesting": (with_parameters("a: " + "[" * 500), "64 levels"),
    "endless nesting": (with_parameters("a: " + "[" * 100_000), "nest"),
    "json nesting": ('{"a":' * 100_000, "64 levels"),
    "aliased nesting": (with_parameters(nested_aliases("1", "[*]", 2000)), "64 levels"),
    "aliased values": (with_parameters(nested_aliases("1", "[*, *, *]", 9 * 3)), "100,000 values"),
    "aliased text": (with_parameters(nested_aliases("x" * 9999, "[*, *]", 9)), "1 MiB"),
    "merges": (with_parameters(nested_aliases(WIDE_MAP, "{<<: *}", 2000)), "100,000 values"),
}


@pytest.mark.parametrize("limit", PAST_A_LIMIT)
def test_a_file_past_a_limit_is_refused_briefly(load, limit):
    content, message = PAST_A_LIMIT[limit]
    refused = refusal(load, content)
    assert message in refused
    assert len(refused) < 400


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.text("ab01.e_x-+:,[]{}&*!<|>?'\"#% \n\t\0é", max_size=20))
def test_no_text_crashes_the_loader(load, body):
    with contextlib.suppress(SpecError):
        for experiment in load(with_parameters(f"a: {body}")):
            json.dumps(experiment.spec.to_json(), allow_nan=False)
