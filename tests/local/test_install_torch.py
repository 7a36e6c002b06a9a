"""The trial image's step that installs torch, with the real pip and indexes of stand-in wheels."""

import os
import shutil
import sys
import zipfile

import pytest

from tests.testbed.processes import run
from tests.testbed.tools import ROOT

SCRIPTS = {
    "pip": f'exec {sys.executable} -m pip "$@"',
    "python": f'PYTHONPATH=site exec {sys.executable} -S "$@"',
    "apt-get": 'echo "$*" >>apt.log',
    "install.sh": 'shift 2; pip install --target site --constraint constraints.txt torch "$@"',
}


def index_with_torch(folder, version, cuda):
    (folder / "torch").mkdir(parents=True)
    name, about = f"torch-{version}-py3-none-any.whl", f"torch-{version}.dist-info"
    with zipfile.ZipFile(folder / "torch" / name, "w") as wheel:
        wheel.writestr("torch/__init__.py", f"class version: cuda = {cuda!r}")
        wheel.writestr(
            f"{about}/METADATA", f"Metadata-Version: 2.1\nName: torch\nVersion: {version}"
        )
        wheel.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr(f"{about}/RECORD", "")
    (folder / "torch/index.html").write_text(f'<a href="{name}">{name}</a>')
    return folder.as_uri()


@pytest.fixture
def install(tmp_path):
    for name, script in SCRIPTS.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "constraints.txt").write_text("torch==2.0")
    script = shutil.copy(ROOT / "trial_image/install-torch.sh", tmp_path)
    env = {
        "PATH": f"{tmp_path}{os.pathsep}{os.defpath}",
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "PIP_INDEX_URL": index_with_torch(tmp_path / "usual", "2.0+cu130", "13.0"),
    }
    return lambda index: run("sh", script, index, "gcc libc6-dev", env=env, check=False)


def test_the_usual_build_is_for_cuda_and_gets_a_compiler(install, tmp_path):
    assert install("").returncode == 0
    assert "--no-install-recommends gcc libc6-dev" in (tmp_path / "apt.log").read_text()


def test_the_named_index_decides_the_build_though_pip_would_prefer_another(install, tmp_path):
    assert install(index_with_torch(tmp_path / "cpu", "2.0+cpu", None)).returncode == 0
    assert (tmp_path / "site/torch-2.0+cpu.dist-info").exists()
    assert not (tmp_path / "apt.log").exists()


def test_an_index_without_the_pinned_version_fails_the_build(install, tmp_path):
    assert install(index_with_torch(tmp_path / "old", "1.0+cu118", "11.8")).returncode != 0
    assert not (tmp_path / "site").exists()
