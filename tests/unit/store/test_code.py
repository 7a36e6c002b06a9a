import hashlib
import io
import os
import zipfile

import pytest

from nasop.store import StoreError, code, layout, open_store
from nasop.store.code import CodeError, fetch_code, pack_code, put_code


def fill(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)
    return folder


@pytest.fixture
def run(tmp_path):
    return open_store(tmp_path / "run")


def test_a_folder_comes_back_readable_by_anyone(tmp_path, run):
    folder = fill(tmp_path / "code", "train.py", "lib/tool.sh")
    (folder / "train.py").chmod(0o600)
    (folder / "lib/tool.sh").chmod(0o700)
    (folder / "alias").symlink_to("lib")
    packed, copy = pack_code(folder), tmp_path / "copy"
    assert not fetch_code(run, packed.digest, copy)

    put_code(run, packed)
    assert fetch_code(run, packed.digest, copy)
    assert (copy / "alias/tool.sh").read_text() == "lib/tool.sh"
    modes = [(copy / name).stat().st_mode & 0o777 for name in ("train.py", "lib", "lib/tool.sh")]
    assert modes == [0o644, 0o755, 0o755]


def test_only_the_code_decides_the_checksum(tmp_path):
    plain = pack_code(fill(tmp_path / "plain", "a.py", "b/c.py"))
    litter = [".git/HEAD", "env/pyvenv.cfg", "b/__pycache__/c.pyc", "search.ipynb"]
    litter += ["runs/default/x/1/journal/0000000001.json", "runs/default/x/1/search.log"]
    used = fill(tmp_path / "used", "b/c.py", "a.py", *litter)
    os.utime(used / "a.py", (1e9, 1e9))
    assert pack_code(used).digest == plain.digest
    (used / "a.py").write_text("edited")
    assert pack_code(used).digest != plain.digest


def test_links_that_cannot_be_followed_are_named(tmp_path):
    folder = fill(tmp_path, "data/x", "code/a.py") / "code"
    links = {"data": "../data", "gone": "nothing", "loop": "loop", "up": ".", "x": "../data/x"}
    for name, target in links.items():
        (folder / name).symlink_to(target)
    with pytest.raises(CodeError, match=r"data, gone, loop, up, x$"):
        pack_code(folder)


def test_a_large_or_missing_folder_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(code, "MAX_CODE_BYTES", 10)
    with pytest.raises(CodeError, match=r"largest files are weights\.bin"):
        pack_code(fill(tmp_path, "a.py", "weights.bin"))
    with pytest.raises(CodeError, match="cannot read"):
        pack_code(tmp_path / "missing")


def test_a_damaged_archive_is_refused(tmp_path, run):
    run.put(layout.code_key("0" * 64), b"other")
    with pytest.raises(StoreError, match="checksum"):
        fetch_code(run, "0" * 64, tmp_path / "copy")

    with zipfile.ZipFile(archive := io.BytesIO(), "w") as packed:
        packed.writestr("../outside", "")
    digest = hashlib.sha256(archive.getvalue()).hexdigest()
    run.put(layout.code_key(digest), archive.getvalue())
    with pytest.raises(StoreError, match="leaves the folder"):
        fetch_code(run, digest, tmp_path / "copy")
    assert not (tmp_path / "outside").exists()
