"""What the benchmarks of whole searches share."""

from contextlib import contextmanager

from tests.testbed import tools
from tests.testbed.bed import Bed
from tests.testbed.release import Release

# Goes before a command. Ray probes the network, so it gets one of its own.
OFFLINE = "unshare", "--net", "sh", "-ec", 'ip link set lo up; exec "$@"', "sh"


def show(measure, value):
    print(f"{measure:<58}{value}", flush=True)


@contextmanager
def installed_release():
    """A release of the chart with Fashion-MNIST, on a bed of its own."""
    bed = Bed("benchmark")
    try:
        bed.up(outlive=False)
        with bed.new_namespace() as inside:
            release = Release(bed, inside.namespace)
            release.add_fashion_mnist(tools.fashion_mnist())
            release.install()
            yield release
    finally:
        bed.down()
