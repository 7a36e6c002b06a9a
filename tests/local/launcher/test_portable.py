"""The launcher in an image that has nothing."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from nasop.launcher import portable
from tests.local.launcher.driver import Slot, connect, trial_env, write


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("root")
    root.chmod(0o777)
    portable.install(root / "nasop")
    return root


@pytest.mark.skipif(os.geteuid() != 0, reason="chroot needs root")
def test_it_runs_in_an_empty_root_as_any_user_and_leaks_nothing(root):
    shutil.copy("/usr/bin/env", root)
    program = [*portable.command(Path("/nasop"))[:3], "/env"]
    write(root / "dev/null", "")
    chroot = [shutil.which("chroot"), "--userspec=12345:12345", root]
    command = [*chroot, *portable.command(Path("/nasop")), "/socket", "--", *program]
    with subprocess.Popen(command, env={"OWN": "é"}) as launcher:
        control = connect(root / "socket")
        status, output = Slot(root / "socket").run(program)
        control.send({"exit": 0})
    assert (status, launcher.returncode) == (0, 0)
    assert [line for line in output.split() if not line.startswith("NASOP_")] == ["OWN=é"]


def test_a_function_runs_under_the_python_of_the_image(root, launch, tmp_path):
    write(tmp_path / "work.py", "import sys\ndef f(trial): return {'loss': 1, 'in': sys.prefix}")
    path = {"PATH": str(Path(sys.executable).parent)}
    launcher = launch("--function", "work:f", env=path, command=portable.command(root / "nasop"))
    assert launcher.slot().run(env=trial_env(tmp_path)).lines[0]["in"] == sys.prefix
