"""One search lives through an upgrade, a rollback and an uninstall, by the real Helm and charts.

The control plane runs no pod, so the test starts each operator from the release's ConfigMap.
"""

import contextlib
import json
import os
import sys

import pytest

from nasop.client.cluster import Cluster
from nasop.client.doctor import examine
from tests.api.operator.conftest import Gate
from tests.experiments import digits, program, status_of, stored_trials, until_status
from tests.release import pinned
from tests.testbed.control_plane import ControlPlane
from tests.testbed.kube import Kube
from tests.testbed.operator import SECRET, create_secret
from tests.testbed.processes import Daemon, free_port
from tests.testbed.stand_ins import StandIns
from tests.testbed.tools import CHART

ROLLBACKS = {
    "helm": ["rollback", "nasop", "1"],
    "image": ["upgrade", "nasop", CHART, "--reuse-values", "--set=image=nasop:released"],
}


@pytest.fixture
def kube(tmp_path):
    """A control plane of its own, as the charts own the CRD."""
    with ControlPlane(tmp_path / "api") as plane:
        yield Kube(plane.kubeconfig)


@pytest.fixture
def operator(kube, tmp_path):
    """A function that runs one for a `with` block, from `code` or else from this checkout."""
    port = free_port()
    address = {"host": "127.0.0.1", "port": port, "url": f"http://127.0.0.1:{port}"}

    @contextlib.contextmanager
    def running(code=None):
        config = json.loads(kube.get("configmap", "nasop")["data"]["config.json"])
        (file := tmp_path / "config.json").write_text(json.dumps(config | address))
        kubeconfig = kube.derive(service_account="nasop").kubeconfig
        command = "-P", "-m", "nasop", "operator", f"--config={file}", f"--kubeconfig={kubeconfig}"
        env = os.environ | ({"PYTHONPATH": str(code)} if code else {})
        daemon = Daemon(sys.executable, *command, log=tmp_path / "operator.log", env=env)
        try:
            yield
        finally:
            daemon.kill()
            print(daemon.tail())

    return running


def crd_finding(kube):
    with Cluster(kube.kubeconfig, None, None) as cluster:
        return next(finding for check, finding in examine(cluster, None) if check == "CRD")


@pytest.mark.parametrize("way", ["helm", pytest.param("image", marks=pytest.mark.thorough)])
def test_a_search_loses_nothing(kube, s3, operator, released_code, way):
    def let_finish(count):
        gate.hold(count)
        counts = {"succeeded": count, "running": 2}
        until_status(kube, "kept", lambda s: s["trials"].items() >= counts.items(), str(counts), 90)

    def journal():
        keys = s3.keys()
        return {key: s3.read(key) for key in keys if "/1/journal/" in key}

    def metrics_of_newer():
        return kube.get("nasx", "newer")["spec"]["trial"]["metrics"]

    newer = program("newer", "true", stop=True, trial={"metrics": {"skipFirst": 1}})
    assert crd_finding(kube).result == "failed"
    create_secret(kube, s3)
    values = json.dumps({"storage": {"url": s3.url, "endpoint": s3.endpoint, "secretName": SECRET}})
    kube.helm("install", "nasop", pinned.CHART, "--values=-", stdin=values)
    kube.until(lambda: "older than this command" in crd_finding(kube).message, "the old CRD")
    (gate := Gate()).hold()
    with StandIns(kube, gate):
        kube.apply(digits("kept", trials=20))
        with operator(released_code):
            let_finish(2)

        kube.helm("upgrade", "nasop", CHART, "--reuse-values")
        with operator():
            kube.apply(newer)
            kube.wait_for_phase("newer", "Stopped")
            let_finish(4)
            kube.until(lambda: crd_finding(kube).result == "ok", "the new CRD")
        before = journal()

        kube.helm(*ROLLBACKS[way])
        with operator(released_code):
            until_status(kube, "kept", lambda s: s["reason"] == "JournalDamaged", "the halt", 90)
            assert "newer" in status_of(kube, "kept")["message"]
            until_status(kube, "newer", lambda s: "a newer nasop" in str(s), "its status", 60)
        assert journal() == before != {}

        kube.helm("upgrade", "nasop", CHART, "--reuse-values", "--set=image=")
        with operator():
            let_finish(6)
            # The older CRD drops the fields that it does not know.
            assert ("skipFirst" in metrics_of_newer()) == (way == "image")
            kube.apply(newer)
            assert metrics_of_newer()["skipFirst"] == 1
            until_status(
                kube, "newer", lambda s: "a newer nasop" not in str(s), "it to be read", 60
            )
        results = stored_trials(s3, "default", "kept")
        assert [trial["state"] for trial in results] == ["Succeeded"] * 6 + ["Running"] * 2
        assert [trial["attempts"] for trial in results[:4]] == [1] * 4

        kube.helm("uninstall", "nasop")
        assert len(kube.items("jobs")) == 2
        kube.kubectl("delete", "nasx", "kept", "--timeout=60s")
        kube.until(lambda: not kube.items("jobs,pods,deployments,roles"), "all to be gone")
    assert stored_trials(s3, "default", "kept")[:6] == results[:6]
