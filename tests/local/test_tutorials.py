"""The tutorials, as far as they need no cluster."""

import json
import os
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


@pytest.mark.thorough
def test_the_script_for_the_cluster_is_tried_here(laptop):
    *_, tried = Tutorial("cluster", laptop.folder, laptop.env).follow(until="Set up a cluster")
    assert float(re.search(r"Score: val_accuracy=(.*?),", tried)[1]) > 0.7
    assert "Warning" not in tried


@pytest.mark.thorough
@pytest.mark.timeout(3600)
def test_a_pretrained_model_is_fitted_to_a_limit(laptop):
    env = laptop.env | {"HF_HOME": str(laptop.folder / "hub"), "HF_HUB_DISABLE_TELEMETRY": "1"}
    del env["SSL_CERT_FILE"]  # It downloads the model.
    if certificates := os.environ.get("SSL_CERT_FILE"):
        env["SSL_CERT_FILE"] = certificates
    tutorial = Tutorial("pretrained", laptop.folder, env)
    tutorial.follow(until="Set the limit")

    # The page's limit suits the page's timings, so this machine's give way to ones like those.
    [file] = laptop.folder.glob("runs/default/docstrings-profile/*/latency.json")
    table = json.loads(file.read_text())
    most = max(network["amounts"]["flops"] for network in table["networks"])
    for network in table["networks"]:
        network["timing"]["milliseconds"] = 35 * network["amounts"]["flops"] / most
    file.write_text(json.dumps(table))
    tutorial.follow()

    laptop.store = str(laptop.folder / "runs")
    supernet, *others = laptop.trials(name="docstrings")
    assert [trial["stage"] for trial in others] == ["search"] * 12 + ["retrain"]
    assert max(trial["metrics"]["latency"] for trial in others) <= 15
    assert others[-1]["metrics"]["flops"] < most / 2
    assert supernet["metrics"]["val_accuracy"] > 0.8
    assert others[-1]["testMetrics"]["test_accuracy"] > 0.75
