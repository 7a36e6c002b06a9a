"""MNIST and its kin, in the IDX format."""

import gzip
import math
import re
import struct
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from nasop_trial.data.download import download
from nasop_trial.data.files import cache_folder, keep, read_cached, unpacked
from nasop_trial.data.places import Access, OnDisk, Place
from nasop_trial.data.source import Part, Source
from nasop_trial.errors import Invalid

IMAGES = "train-images-idx3-ubyte.gz"
LABELS = "train-labels-idx1-ubyte.gz"
TEST_IMAGES = "t10k-images-idx3-ubyte.gz"
TEST_LABELS = "t10k-labels-idx1-ubyte.gz"

_TRAIN, _TEST = "train", "t10k|test"


@dataclass(frozen=True)
class Published:
    mirrors: tuple[str, ...]
    md5: dict[str, str]  # for downloads only: Debian compresses the files anew
    debian_folder: Path | None = None


PUBLISHED = {
    "MNIST": Published(
        mirrors=(
            "https://ossci-datasets.s3.amazonaws.com/mnist/",
            "https://storage.googleapis.com/cvdf-datasets/mnist/",
        ),
        md5={
            IMAGES: "f68b3c2dcbeaaa9fbdd348bbdeb94873",
            LABELS: "d53e105ee54ea40749a09fcbcd1e9432",
            TEST_IMAGES: "9fb629c4189551a2d022fa330f9573f3",
            TEST_LABELS: "ec29112dd5afa0611ce80d1b7f02629c",
        },
    ),
    "FashionMNIST": Published(
        mirrors=(
            "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
            "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
        ),
        md5={
            IMAGES: "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
            LABELS: "25c81989df183df01b3e8a0aad5dffbe",
            TEST_IMAGES: "bef4ecab320f06d8554ea6380940ec79",
            TEST_LABELS: "bb300cfdad3c16e7a12a480ee83cd310",
        },
        debian_folder=Path("/usr/share/datasets/fashion-mnist"),
    ),
}


def holds_idx(folder: Place) -> bool:
    return bool(_matching(folder, f"{_TRAIN}|{_TEST}", "images|labels"))


def read_idx(folder: Place, name: str | None = None) -> Source:
    if name and not holds_idx(folder) and name in folder.folders:
        folder = folder.folders[name]  # torchvision's layout is NAME/raw/
    if not holds_idx(folder):
        folder = folder.folders.get("raw", folder)
    has_test = _matching(folder, _TEST, "images|labels")
    return Source(_read(folder, _TRAIN), partial(read_idx_test, folder) if has_test else None)


def read_idx_test(folder: Place) -> Part:
    return _read(folder, _TEST)


def obtain_idx(name: str, access: Access) -> Source:
    def read(images: str, labels: str) -> Part:
        return Part(
            _parse(_obtain(name, images, access), 3, images)[:, None],
            _parse(_obtain(name, labels, access), 1, labels),
            name,
        )

    return Source(read(IMAGES, LABELS), partial(read, TEST_IMAGES, TEST_LABELS))


def _matching(folder: Place, split: str, kind: str) -> list[Place]:
    """A file that is there both packed and unpacked counts once."""
    pattern = rf"(.*[-_])?({split})[-_]({kind})[-_.]idx\d[-_.]ubyte(\.gz)?"
    found = {
        re.sub(r"\.gz$|[-_.]", "", name): file
        for name, file in reversed(folder.children.items())
        if re.fullmatch(pattern, name) and file.is_file
    }
    return list(reversed(found.values()))


def _read(folder: Place, split: str) -> Part:
    def read(kind: str, dimensions: int) -> NDArray[np.uint8]:
        files = _matching(folder, split, kind)
        if not files:
            usual = f"{split.partition('|')[0]}-{kind}-idx{dimensions}-ubyte.gz"
            raise Invalid(f"there is no {usual} in {folder}")
        if len(files) > 1:
            both = f"{files[0].name} and {files[1].name}"
            raise Invalid(f"{folder} has both {both}; give each dataset a folder of its own")
        return _parse(unpacked(files[0]), dimensions, str(files[0]))

    return Part(read("images", 3)[:, None], read("labels", 1), str(folder))


def _parse(content: bytes, dimensions: int, origin: str) -> NDArray[np.uint8]:
    header = 4 + 4 * dimensions
    if len(content) < header or content[:4] != bytes([0, 0, 0x08, dimensions]):
        raise Invalid(f"{origin} is not an IDX file of {'labels' if dimensions == 1 else 'images'}")
    shape = struct.unpack(f">{dimensions}I", content[4:header])
    expected, found = math.prod(shape), len(content) - header
    if found != expected:
        state = "truncated" if found < expected else "too long"
        raise Invalid(f"{origin} is {state}: it has {found} bytes of data, not {expected}")
    return np.frombuffer(content, dtype=np.uint8, offset=header).reshape(shape)


def _obtain(name: str, file: str, access: Access) -> bytes:
    published, cached = PUBLISHED[name], cache_folder() / "datasets" / name / file
    if content := read_cached(cached):
        return content
    if published.debian_folder and (found := OnDisk(published.debian_folder / file)).is_file:
        return unpacked(found)
    packed = download(name, file, published.mirrors, published.md5[file], access)
    keep(cached, packed)
    return gzip.decompress(packed)
