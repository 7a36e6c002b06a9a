"""A supernet, its cells and their retraining, as Jobs."""

import json

import pytest

from tests.cluster.test_disruptions import evict, running_pod
from tests.experiments import TRIAL_PODS, Journal, digits, nasop, stored_trials


@pytest.mark.thorough
def test_an_evicted_supernet_goes_on_to_a_retrained_cell_and_scores_a_file(release, tmp_path):
    def kubectl_nas(*words):
        where = "--kubeconfig", release.kubeconfig, "--namespace", release.namespace
        return nasop(*words, *where).stdout

    name, cell = "shared", {"nb201": {"cells": 1, "channels": 4}}
    manifest = digits(
        name,
        parallel=1,
        model={"layers": [cell, {"globalAvgPool": {}}, {"dense": {"units": 10}}]},
        training={"epochs": 16, "batchSize": 32},  # it must still be training when evicted
        search={"algorithm": "enas"},
        retrain={"training": {"epochs": 1}},
    )
    with release.store() as bucket, release.prometheus() as prometheus:
        release.apply(manifest)
        journal = Journal(bucket, release.namespace, name)
        pod = running_pod(release, name)
        journal.await_new_step(release)
        evict(release, pod)
        status = release.wait_for_phase(name, "Succeeded")
        trials, steps = stored_trials(bucket, release.namespace, name), journal.steps(0)
        score = f'max_over_time(nasop_slot_objective{{experiment="{name}"}}[1h])'
        assert prometheus.query(score)

    assert [trial["stage"] for trial in trials] == ["supernet", "search", "search", "retrain"]
    assert (trials[0]["attempts"], steps) == (2, [*range(1, 17)])
    assert status["best"]["number"] == status["retrained"][0]["number"] == 3

    (file := tmp_path / "cells.yaml").write_text(kubectl_nas("derive", name, "-n2"))
    scored = json.loads(kubectl_nas("eval", name, file, "-ojson"))
    assert [0 < each["metrics"]["val_accuracy"] <= 1 for each in scored] == [True, True]
    assert not release.items("jobs,pods", TRIAL_PODS)
