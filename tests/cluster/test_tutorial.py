"""docs/tutorials/cluster.md, on a release that stands in for the one that its reader installs."""

import os

import pytest

from tests.experiments import stored_trials
from tests.testbed.tools import client
from tests.tutorials import Tutorial


@pytest.mark.thorough
def test_a_script_moves_to_the_cluster(release, tmp_path):
    import torch

    env = os.environ | release.derive().env
    env["PATH"] = f"{client('kubectl').parent}{os.pathsep}{env['PATH']}"
    Tutorial("cluster", tmp_path, env).follow()

    assert not release.items("nasexperiments")
    with release.store() as bucket:
        trials = stored_trials(bucket, release.namespace, "digits")
    assert [trial["state"] for trial in trials] == ["Succeeded"] * 6
    best = max(trials, key=lambda trial: trial["metrics"]["val_accuracy"])
    assert best["metrics"]["val_accuracy"] > 0.85
    weights = torch.load(tmp_path / "best/model.pt", weights_only=True)
    tied = [trial for trial in trials if trial["metrics"] == best["metrics"]]
    assert len(weights["0.bias"]) in [trial["parameters"]["hidden"] for trial in tied]
