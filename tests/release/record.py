"""Has the release write the fixtures: python -m tests.release.record NASOP CHECKOUT

NASOP is the release's command, in a virtual environment of its own, and CHECKOUT its source.
"""

import gzip
import io
import json
import lzma
import shutil
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path
from unittest import mock

from tests.local.laptop import Laptop
from tests.release import pinned, runs, surface
from tests.testbed.processes import run
from tests.testbed.tools import client


class Named(Laptop):
    """Its experiment is named after its folder, and it shares a store with the others."""

    def __init__(self, folder, out):
        folder.mkdir()
        super().__init__(folder)
        self.store, self._manifest = str(out / "store"), out / f"manifests/{folder.name}.yaml"

    def write(self, spec):
        manifest = json.loads((self.folder / super().write(spec)).read_text())
        self._manifest.write_text(json.dumps(manifest | {"metadata": {"name": self.folder.name}}))
        return self._manifest


def record_run(name, scratch, out):
    spec = getattr(runs, name)()
    with Named(scratch / name, out) as laptop:

        def read(*words):
            return laptop.on_store(*words).replace(laptop.store, pinned.STORE)

        if name == "finished":
            laptop.run(runs.with_test_set(spec, laptop.folder))
        else:
            runs.stop_midway(laptop, spec)
        printed = {c: json.loads(read(c, name, "-o", "json")) for c in ("trials", "best", "front")}
        printed["status"] = next(
            each for each in json.loads(read("list", "-o", "json")) if each["name"] == name
        )
        printed |= {"search log": read("logs", name), "trial log": read("logs", name, 0)}
        read("checkpoint", name, "--to", out / "downloads" / name)
        if name != "finished":
            laptop.store = str(shutil.copytree(laptop.store, laptop.folder / "copy", symlinks=True))
            laptop.run(spec)
            printed["resumed"] = json.loads(read("trials", name, "-o", "json"))
    (out / f"printed/{name}.json").write_text(json.dumps(printed, indent=1))


def check_portable(out, *local):
    for path in filter(Path.is_file, out.rglob("*")):
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        for text in map(str, local):
            if text.encode() in data or text in str(path.relative_to(out)):
                sys.exit(f"{path.relative_to(out)} holds {text}")


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def record_wheel(python, checkout, scratch):
    """Its members are stored, as xz packs them together far better than zip does one by one."""
    offline = ("--no-index", "--no-build-isolation", "--no-deps", "--disable-pip-version-check")
    run(python, "-m", "pip", "wheel", *offline, "--wheel-dir", scratch, checkout)
    stored = io.BytesIO()
    with zipfile.ZipFile(scratch / pinned.WHEEL.stem) as old, zipfile.ZipFile(stored, "w") as new:
        for member in old.infolist():
            new.writestr(member, old.read(member), zipfile.ZIP_STORED)
    pinned.WHEEL.write_bytes(lzma.compress(stored.getvalue(), preset=6 | lzma.PRESET_EXTREME))


def main(nasop, checkout, scratch):
    out, python = scratch / "out", nasop.with_name("python")
    for folder in "manifests", "printed", "downloads":
        (out / folder).mkdir(parents=True)
    with mock.patch("tests.local.laptop.BIN", nasop.parent):
        for name in "pbt", "program", "sdk", "builtin", "finished":
            record_run(name, scratch, out)
    local = (scratch.parent, checkout, nasop.parents[1], sys.base_prefix, Path.home())
    check_portable(out, *(f"{path}/" for path in local))
    shutil.copytree(checkout / "examples", out / "examples")
    with tarfile.open(pinned.FILES, "w:xz") as archive:
        for path in sorted(out.iterdir()):
            archive.add(path, path.name, filter=anonymous)
    pinned.SURFACE.write_text(run(python, "-P", surface.__file__, checkout).stdout.rstrip() + "\n")
    record_wheel(python, checkout, scratch)
    run(client("helm"), "package", checkout / "charts/nasop", "--destination", pinned.FOLDER)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(*(Path(word).absolute() for word in sys.argv[1:]), Path(temporary))
