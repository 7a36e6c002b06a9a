"""nasop with the lowest versions that pyproject.toml admits.

Of the extras, only `analysis` is here. `cluster` itself demands newer versions, and most
others need torch, whose older builds are gigabytes.
"""

import sys
import tomllib
import venv

from packaging.requirements import Requirement

from tests.local.laptop import CHECKOUT, program
from tests.testbed.processes import run

# Some libraries are imported only when they are used, so this searches, too.
SCRIPT = """
import pkgutil, sys, nasop, nasop.cli

for module in pkgutil.walk_packages(nasop.__path__, "nasop."):
    try:
        module.name.endswith("__main__") or pkgutil.resolve_name(f"{module.name}:")
    except ModuleNotFoundError as error:
        if error.name not in ("torch", "pyarrow", "kopf", "prometheus_client"):
            raise
assert nasop.client.cluster.status_of({"status": {"phase": "Running", "new": 1}}).phase == "Running"
for line in sys.argv[1:]:
    assert not nasop.cli.app([*line.split(), "--store", "store"], standalone_mode=False), line
"""


def lowest(text):
    requirement = Requirement(text)
    [floor] = [each.version for each in requirement.specifier if each.operator == ">="]
    return f"{requirement.name}=={floor}"


def test_it_imports_searches_and_reports(laptop):
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    wanted = map(lowest, project["dependencies"] + project["optional-dependencies"]["analysis"])
    venv.create(home := laptop.folder / "venv", symlinks=True)
    python = home / "bin/python"
    pip = sys.executable, "-m", "pip", "--python", python, "--disable-pip-version-check"
    run(*pip, "install", "--no-compile", "--prefer-binary", *wanted, timeout=540)
    wheels = laptop.folder / "wheels"
    run(*pip[:3], "wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", wheels, CHECKOUT)
    run(*pip, "install", "--no-deps", "--no-compile", *wheels.iterdir())

    lines = []
    for algorithm in "tpe", "cmaes":
        spec = program(trials=12, parallel=4, run=algorithm, search={"algorithm": algorithm})
        spec["parameters"]["y"] = {"uniform": [0, 1]}
        (laptop.folder / laptop.write(spec)).rename(laptop.folder / f"{algorithm}.yaml")
        lines.append(f"run {algorithm}.yaml")
    lines += ["trials demo -o csv", "runs list", "report demo"]
    output = run(python, "-c", SCRIPT, *lines, cwd=laptop.folder, env=laptop.env).stdout
    assert laptop.states() == ["Succeeded"] * 12
    assert "cmaes" in output
    assert "plotly" in (laptop.folder / "demo.html").read_text()
