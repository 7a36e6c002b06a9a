"""What release 0.1.0 left for the tests. `record.py` wrote it."""

import io
import json
import lzma
import tarfile
import zipfile
from pathlib import Path

FOLDER = Path(__file__).with_name("0.1.0")
WHEEL = FOLDER / "nasop-0.1.0-py3-none-any.whl.xz"
FILES = FOLDER / "files.tar.xz"
CHART = FOLDER / "nasop-0.1.0.tgz"
SURFACE = FOLDER / "surface.txt"
STORE = "<store>"  # stands for the store's path in what a command printed


def unpack_wheel(folder):
    with zipfile.ZipFile(io.BytesIO(lzma.decompress(WHEEL.read_bytes()))) as wheel:
        wheel.extractall(folder)


def unpack_files(folder):
    """`store/`, and the release's `manifests/`, `printed/`, `downloads/` and `examples/`."""
    with tarfile.open(FILES) as archive:
        archive.extractall(folder, filter="data")


def printed(folder, name):
    text = (folder / f"printed/{name}.json").read_text()
    return json.loads(text.replace(STORE, str(folder / "store")))


def cut_to(now, then):
    """`now` without the keys that `then` lacks, as a later release may add some."""
    if isinstance(now, dict) and isinstance(then, dict) and then:
        return {key: cut_to(now[key], then[key]) for key in then if key in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(cut_to, now, then))
    return now
