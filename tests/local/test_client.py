"""What `nasop.submit` refuses before it calls a cluster."""

import json
import sys

import pytest

import nasop
from tests.experiments import program
from tests.testbed.processes import run


@pytest.fixture
def submit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "kubeconfig").touch()
    return lambda *given, **options: nasop.submit(*given, kubeconfig="kubeconfig", **options)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"train.py": None}, "train.py: cannot read the file: No such file"),
        ({"weights.bin": b"\xff"}, "weights.bin: is not UTF-8 text"),
        ({"a": b"x" * 100_001}, "a: has over 100,000 bytes"),
        ({"a": b"x" * 60_000, "b": b"x" * 60_000}, "spec.trial.files: may hold at most"),
        ({"a": b"", "sub/a": b""}, 'sub/a: another of the files is also named "a"'),
        ({"my script.py": b""}, "a file's name takes letters"),
    ],
)
def test_files_that_cannot_be_shipped_are_named(submit, tmp_path, files, cause):
    (tmp_path / "sub").mkdir()
    for name, content in files.items():
        if content is not None:
            (tmp_path / name).write_bytes(content)
    with pytest.raises(nasop.SpecError, match=cause):
        submit(program("demo", "true"), files=list(files))


def test_a_manifest_is_checked_as_validate_checks_it(submit, tmp_path):
    with pytest.raises(nasop.SpecError, match=r"names nothing in spec\.parameters"):
        submit(program("demo", "echo ${params.y}"))
    (tmp_path / "two.yaml").write_text("\n---\n".join(json.dumps(program(n, "true")) for n in "ab"))
    with pytest.raises(nasop.SpecError, match=r"two\.yaml: holds 2 experiments"):
        submit("two.yaml")
    with pytest.raises(nasop.SpecError, match=r"absent\.yaml: cannot read the file"):
        submit("absent.yaml")


def test_two_namespaces_are_refused(submit):
    manifest = program("demo", "true") | {"metadata": {"name": "demo", "namespace": "a"}}
    with pytest.raises(nasop.SpecError, match='is "a", but "b" was asked for'):
        submit(manifest, namespace="b")


def test_the_client_loads_when_used_and_needs_no_extra():
    source = "import sys, nasop; print('pydantic' in sys.modules)\n"
    source += "sys.modules['kubernetes'] = sys.modules['kopf'] = None; nasop.submit"
    assert run(sys.executable, "-c", source).stdout.strip() == "False"
