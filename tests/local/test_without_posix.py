"""The client's commands, in a Python from which what Windows lacks has been taken away."""

import sys

from tests.local.laptop import digits, program
from tests.testbed.processes import run

SCRIPT = """
import asyncio, os, pkgutil, signal, socket, sys

for name in "fcntl grp pty pwd resource syslog termios tty".split():
    sys.modules[name] = None
for name in signal.Signals.__members__.keys() - {"SIGABRT", "SIGINT", "SIGSEGV", "SIGTERM"}:
    delattr(signal, name)
for name in "fork geteuid getuid killpg setsid sysconf O_DIRECTORY O_NOFOLLOW WNOHANG".split():
    delattr(os, name)
del socket.AF_UNIX

import nasop.cli, nasop.client

for package in nasop.cli, nasop.client:
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        if module.name != "nasop.client.exporting":  # torch goes by the real platform
            pkgutil.resolve_name(module.name)
for line in sys.argv[1:]:
    assert not nasop.cli.app(line.split(), standalone_mode=False)
"""


def test_the_client_imports_reads_and_stops(laptop):
    laptop.run(program())
    on_store = ["list", "watch demo", "best demo", "logs demo 0", "stop demo", "resume demo"]
    lines = [f"validate {laptop.write(digits())}", *(f"{line} --store store" for line in on_store)]
    output = run(sys.executable, "-c", SCRIPT, *lines, cwd=laptop.folder, env=laptop.env).stdout
    assert "Succeeded" in output
    assert "Cleared the stop flag" in output
