import sys

from tests.testbed.processes import run
from tests.testbed.tools import ROOT


def test_ci_can_begin_on_the_images_before_any_package_is_installed():
    done = run(sys.executable, "-S", "-c", "from tests.testbed import bed", cwd=ROOT, check=False)
    assert (done.returncode, done.stderr) == (0, "")
