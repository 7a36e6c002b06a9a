"""A search on a real node that is edited, added to, retried and confirmed."""

import pytest

from nasop.client.cluster import is_current
from tests.experiments import experiment, nasop, program, stored_trials
from tests.steering import steer


class OnCluster:
    def __init__(self, release, bucket):
        self._release, self._bucket = release, bucket

    def write(self, script):
        self._files = {"train.py": script}

    def apply(self, spec):
        """As GitOps may, it also takes away the annotations that are not in the manifest."""
        trial = spec["trial"] | {"files": self._files}
        self._release.apply(experiment("steered", spec | {"trial": trial}))
        self._release.kubectl("annotate", "nasx", "steered", "nasop.dev/requests-")

    def nasop(self, verb, *words):
        where = "--kubeconfig", self._release.kubeconfig, "-n", self._release.namespace
        return nasop(verb, "steered", *words, *where).stdout

    def settle(self):
        def ended():
            body = self._release.get("nasx", "steered")
            return is_current(body) and body["status"]["phase"] == "Succeeded" and body["status"]

        return self._release.until(ended, "the search to end")

    def trials(self):
        return stored_trials(self._bucket, self._release.namespace, "steered")


def test_one_run_goes_through_a_failure_a_retry_a_new_range_a_point_and_a_confirmation(release):
    with release.store() as bucket:
        place = OnCluster(release, bucket)
        steer(place, ["python", "-S", "${trial.filesDir}/train.py"])
        assert all(trial["code"].startswith("image@") for trial in place.trials())


@pytest.mark.thorough
def test_a_trial_gets_the_memory_that_its_config_names_and_then_more(release):
    script = "python -S -c 'b\"x\" * 10**8' && echo loss=$0"
    resources = {"memory": "${params.x}Mi", "maxMemory": "1Gi"}
    parameters = {"x": {"choice": [80, 200]}}
    search = {"algorithm": "grid"}
    trial = {"resources": resources}
    release.apply(
        program(
            "grown", script, trials=2, parallel=2, trial=trial, parameters=parameters, search=search
        )
    )
    assert release.wait_for_phase("grown", "Succeeded")["trials"]["succeeded"] == 2
    with release.store() as bucket:
        trials = stored_trials(bucket, release.namespace, "grown")
        assert [trial["attempts"] for trial in trials] == [2, 1]
        log = bucket.read(f"{release.namespace}/grown/1/search.log").decode()
    assert "Trial 0 was out of memory: It runs again with 160Mi." in log
