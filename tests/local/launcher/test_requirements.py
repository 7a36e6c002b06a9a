"""A folder of code, and pip requirements."""

import json
import zipfile

import pytest

from tests.local.launcher.driver import trial_env, write


@pytest.fixture
def env(tmp_path):
    """The only package on offer needs one that is installed already."""
    with zipfile.ZipFile(tmp_path / "extra-1-py3-none-any.whl", "w") as wheel:
        metadata = "Metadata-Version: 2.1\nName: extra\nVersion: 1\nRequires-Dist: filelock\n"
        wheel.writestr("extra.py", "import filelock\nvalue = 7")
        wheel.writestr("extra-1.dist-info/METADATA", metadata)
        wheel.writestr("extra-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("extra-1.dist-info/RECORD", "")
    offline = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(tmp_path)}

    def env(*requirements):
        wanted = {"target": str(tmp_path / "packages"), "requirements": requirements}
        return {**offline, "NASOP_REQUIREMENTS": json.dumps(wanted)}

    return env


def test_the_code_and_its_requirements_can_be_imported(launch, tmp_path, env):
    work = "import extra, os\ndef f(trial): return {'loss': extra.value, 'in': os.getcwd()}"
    code = str(write(tmp_path / "code/work.py", work).parent)
    slot = launch("--function", "work:f", env={**env("extra"), "NASOP_CODE": code}).slot()
    assert slot.run(env=trial_env(tmp_path)).lines == [{"step": 1, "loss": 7, "in": code}]


@pytest.mark.thorough
def test_a_failure_ends_the_launcher_with_the_words_of_pip(launch, env):
    launcher = launch("--function", "work:f", env=env("absent"))
    assert launcher.process.wait() == 1
    assert "No matching distribution found for absent" in launcher.log.read_text()
