"""CIFAR-10 and CIFAR-100, in their binary version. The Python version would need unpickling."""

import gzip
import io
import tarfile
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from nasop_trial.data.download import download
from nasop_trial.data.files import cache_folder, keep, read_cached, unpacked
from nasop_trial.data.places import Access, Keyed, Place
from nasop_trial.data.source import Part, Source
from nasop_trial.errors import Invalid

_PIXELS = 3 * 32 * 32


@dataclass(frozen=True)
class Edition:
    classes: int
    label_bytes: int  # CIFAR-100 has a coarse label, and then the fine one
    train: tuple[str, ...]
    test: str
    folder: str
    archive: str
    md5: str
    pickled: tuple[str, ...]  # names that betray the Python version
    mirrors: tuple[str, ...] = ("https://www.cs.toronto.edu/~kriz/",)


EDITIONS = {
    "CIFAR10": Edition(
        classes=10,
        label_bytes=1,
        train=tuple(f"data_batch_{number}.bin" for number in range(1, 6)),
        test="test_batch.bin",
        folder="cifar-10-batches-bin",
        archive="cifar-10-binary.tar.gz",
        md5="c32a1d4ab5d03f1284b67883e8d87530",
        pickled=("cifar-10-python.tar.gz", "cifar-10-batches-py", "data_batch_1"),
    ),
    "CIFAR100": Edition(
        classes=100,
        label_bytes=2,
        train=("train.bin",),
        test="test.bin",
        folder="cifar-100-binary",
        archive="cifar-100-binary.tar.gz",
        md5="03b5dce01913d631647c71ecec9e9cb8",
        pickled=("cifar-100-python.tar.gz", "cifar-100-python"),
    ),
}


def edition_in(place: Place) -> str | None:
    """Which CIFAR `place` seems to hold, in either version."""
    names = {place.name, *place.children}
    found = [
        name
        for name, e in EDITIONS.items()
        if names & {e.folder, e.archive, *e.train, e.test, *e.pickled}
    ]
    if len(found) > 1:
        raise Invalid(f"{place} has both {' and '.join(found)}; choose one with spec.data.name")
    return found[0] if found else None


def read_cifar(place: Place, name: str) -> Source:
    edition = EDITIONS[name]
    folder = _find_folder(place, edition)
    test = partial(_read, folder, edition, edition.test)
    train = _read(folder, edition, *edition.train)
    return Source(train, test if edition.test in folder.children else None, edition.classes)


def read_cifar_test(place: Place, name: str) -> Part:
    edition = EDITIONS[name]
    if place.is_file and place.name.endswith(".bin"):
        return _parse([place], edition)
    return _read(_find_folder(place, edition), edition, edition.test)


def obtain_cifar(name: str, access: Access) -> Source:
    edition = EDITIONS[name]
    cached = cache_folder() / "datasets" / name / edition.archive
    if not (content := read_cached(cached)):
        packed = download(name, edition.archive, edition.mirrors, edition.md5, access)
        keep(cached, packed)
        content = gzip.decompress(packed)
    return read_cifar(_open_archive(content, edition.archive), name)


def _find_folder(place: Place, edition: Edition) -> Place:
    if place.is_file:
        place = _open_archive(unpacked(place), str(place))
    if place.children.keys() & {*edition.train, edition.test}:
        return place
    if inner := place.children.get(edition.folder) or place.children.get(edition.archive):
        return _find_folder(inner, edition)
    if {place.name, *place.children} & set(edition.pickled):
        raise Invalid(
            f"{place} holds CIFAR's Python version, whose pickles could run code;"
            f" use the binary version, {edition.mirrors[0]}{edition.archive}"
        )
    return place


def _open_archive(content: bytes, where: str) -> Place:
    try:
        with tarfile.open(fileobj=io.BytesIO(content), mode="r:") as archive:
            files = {
                member.name.removeprefix("./"): file.read()
                for member in archive
                if member.isfile() and (file := archive.extractfile(member))
            }
    except tarfile.TarError as error:
        raise Invalid(f"{where} is not a whole tar archive: {error}") from None
    return Keyed(where, "", list(files), files.get)


def _read(folder: Place, edition: Edition, *names: str) -> Part:
    for name in names:
        if name not in folder.children:
            raise Invalid(f"there is no {name} in {folder}")
    return replace(_parse([folder.children[name] for name in names], edition), origin=str(folder))


def _parse(files: list[Place], edition: Edition) -> Part:
    size, batches = edition.label_bytes + _PIXELS, []
    for file in files:
        content = file.read()
        if not content or len(content) % size:
            cause = f"its {len(content):,} bytes are no whole number of {size:,}-byte records"
            raise Invalid(f"{file} is truncated, or is not from {edition.archive}: {cause}")
        batches.append(np.frombuffer(content, dtype=np.uint8).reshape(-1, size))
    images = np.concatenate([batch[:, edition.label_bytes :] for batch in batches])
    labels = np.concatenate([batch[:, edition.label_bytes - 1] for batch in batches])
    return Part(images.reshape(-1, 3, 32, 32), labels, str(files[0]))
