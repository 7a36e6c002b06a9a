"""Profiling as a Job on a chosen node, and a search under a latency limit."""

import json

import pytest

from tests.experiments import TRIAL_PODS, digits, nasop, until_status


@pytest.mark.thorough
def test_a_node_is_profiled_and_its_table_bounds_a_search(release, tmp_path):
    hardware = {"networks": 6, "primitives": 4, "rounds": 1, "finalists": 1}
    limit = [{"metric": "latency", "max": "50ms"}]
    manifest = digits("quick", trials=1, epochs=1, hardware=hardware, constraints=limit)
    (file := tmp_path / "quick.json").write_text(json.dumps(manifest))
    where = "--kubeconfig", release.kubeconfig, "--namespace", release.namespace

    lost = hardware | {"nodeSelector": {"board": "absent"}}
    release.apply(digits("quick-profile", hardware=lost))
    until_status(release, "quick-profile", lambda s: s["reason"] == "Unschedulable", "its wait")
    [node] = release.kubectl("get", "nodes", "-o=jsonpath={.items[*].metadata.name}").stdout.split()
    assert "Errors on unseen networks" in nasop("profile", file, "--node", node, *where).stdout

    manifest["spec"]["hardware"]["table"] = {"name": "quick-profile"}
    release.apply(manifest)
    status = release.wait_for_phase("quick", "Succeeded")
    [timed] = status["hardware"]["finalists"]
    assert timed["predicted"] == pytest.approx(status["best"]["metrics"]["latency"])
    assert timed["measured"] > 0
    assert "ONNX Runtime" in status["hardware"]["device"]
    assert not release.items("jobs,pods", TRIAL_PODS)
