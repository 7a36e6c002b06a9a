"""Fixtures for every tier. CONTRIBUTING.md describes the tiers."""

import gc
import os
import secrets
import tempfile
from pathlib import Path

import pytest

from tests.testbed import tools
from tests.testbed.bed import Bed
from tests.testbed.cluster import Cluster
from tests.testbed.control_plane import ControlPlane
from tests.testbed.images import Images
from tests.testbed.s3 import S3Server

pytest_plugins = ["tests.testbed.tiers"]

_NAMED_CLUSTER = ("--kubeconfig", "--context", "--operator-image", "--trial-image")


def pytest_addoption(parser):
    option = parser.getgroup("nasop", "where the cluster tier runs").addoption
    option("--bed", metavar="NAME", help="on this bed, started if need be and left running")
    option("--kubeconfig", type=Path, help="on a cluster in this file; needs the next three")
    option("--context", help="that cluster's context")
    option("--operator-image", help="the image built from Dockerfile, as that cluster knows it")
    option("--trial-image", help="the image built from trial_image/Dockerfile, likewise")
    option("--store-image", help="SeaweedFS for that cluster (default: the chart's)")
    option("--prometheus-image", default="prom/prometheus:v2.53.0", help="Prometheus for it")
    option("--thorough", action="store_true", help="also the slow tests that CI has no time for")
    option("--outage", type=float, default=0, metavar="SECONDS", help="the least that one lasts")


def pytest_configure(config):
    gc.set_threshold(50_000)  # With torch imported, each full collection is slow.
    missing = [name for name in _NAMED_CLUSTER if not config.getoption(name)]
    if 0 < len(missing) < len(_NAMED_CLUSTER):
        raise pytest.UsageError(f"to test on your own cluster, also give {', '.join(missing)}")
    if config.getoption("--bed") and not missing:
        raise pytest.UsageError("--bed and --kubeconfig exclude each other")


@pytest.fixture(autouse=True, scope="session")
def _no_ambient_credentials():
    """Keep the tests, and all they start, away from the user's own cluster and cloud."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("AWS_", "KUBERNETES_", "HELM_KUBE")):
                patch.delenv(name)
        for name in ("KUBECONFIG", "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
            patch.setenv(name, os.devnull)  # Unset, each would mean a file in the home folder.
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        yield


@pytest.fixture
def outage(pytestconfig):
    """The seconds for which a test keeps a server away, at the least."""
    return pytestconfig.getoption("--outage")


@pytest.fixture(scope="session")
def fashion_mnist():
    """The folder that holds Fashion-MNIST."""
    return tools.fashion_mnist()


@pytest.fixture(scope="module")  # No longer, as playwright takes the thread's event loop.
def browser():
    from tests.browsing import launched

    with launched() as chromium:
        yield chromium


@pytest.fixture(scope="session")
def s3_server():
    """The server behind `s3`, to stop, start or ask for more buckets and keys."""
    with (
        tempfile.TemporaryDirectory(prefix="nasop-s3-") as folder,
        S3Server(Path(folder)) as server,
    ):
        yield server


@pytest.fixture
def s3(s3_server):
    """An empty bucket on a real S3 server."""
    s3_server.start()  # The test before may have left it stopped.
    return s3_server.new_bucket()


@pytest.fixture(scope="session")
def api():
    """A real control plane with no node."""
    with (
        tempfile.TemporaryDirectory(prefix="nasop-api-") as folder,
        ControlPlane(Path(folder)) as up,
    ):
        yield up


@pytest.fixture(scope="session")
def cluster(pytestconfig, tmp_path_factory):
    """A cluster with a node, the images and the CRD."""
    options = pytestconfig.option
    if options.kubeconfig:
        names = (options.operator_image, options.trial_image, options.store_image)
        images = Images(*names, options.prometheus_image, bare=None, pull_policy="IfNotPresent")
        folder = tmp_path_factory.mktemp("cluster")
        named = Cluster.named(options.kubeconfig.expanduser(), options.context, images, folder)
        named.install_crd()
        yield named
        return
    bed = Bed(options.bed or f"run-{secrets.token_hex(3)}")
    try:
        bed.up(outlive=bool(options.bed))
        yield bed
    finally:
        if not options.bed:
            bed.down()
