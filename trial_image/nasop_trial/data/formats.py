"""From `spec.data` to the reader of its format."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from nasop.api.data import Data
from nasop.api.datasets import DATASETS, TABLE_FIELDS, is_table, refuse_unused, torchvision_class
from nasop_trial.data import cifar, idx, npz
from nasop_trial.data.digits import read_digits
from nasop_trial.data.places import Access, Place, local_path
from nasop_trial.data.source import Part, Source, Tick
from nasop_trial.data.text import read_corpus
from nasop_trial.errors import Invalid

_EXPECTED = (
    "expected a .csv, .tsv, .parquet or .npz file, or a folder with IDX files, CIFAR's binary"
    " files, or a folder of pictures for each class"
)


def read_source(
    data: Data, access: Access, scratch: Callable[[], Path], tokenizer: str | None
) -> Source:
    """`scratch` makes a folder that lasts for as long as the source is read."""
    field = "spec.data.url" if data.url else "spec.data.path"
    place = access.open(data.location, field) if data.location else None
    test = access.open(data.test, "spec.data.test") if data.test else None
    tick = access.tick

    if data.loader or torchvision_class(data):
        return _from_code(data, place, test, partial(local_path, scratch=scratch, tick=tick), tick)
    if data.text and place:
        if tokenizer is None:
            raise Invalid("spec.data.text: these texts need the tokenizer of model.pretrained")
        from nasop_trial.data.labelled_texts import read_texts

        more = access.open(data.unlabelled, "spec.data.unlabelled") if data.unlabelled else None
        return read_texts(place, test, more, data, tokenizer, tick)
    if data.tokens and place:
        return read_corpus(place, test, data)
    if data.name:
        source = _known(data.name, place, access)
    elif place is not None and place.is_file and is_table(place.name):
        refuse_unused(data, "a table", uses=TABLE_FIELDS)
        from nasop_trial.data.table.reader import read_table  # Arrow is slow to import

        return read_table(place, test, data, tick)
    else:
        assert place is not None
        source = _recognised(place, data, field, tick)
    return replace(source, test=partial(_test_set, test, data, tick)) if test else source


def _from_code(
    data: Data, place: Place | None, test: Place | None, copy: Callable[[Place], Path], tick: Tick
) -> Source:
    # Imported late, like `folders`, to spare the other formats the time that Pillow takes.
    from nasop_trial.data.loader import read_loader, read_loader_test
    from nasop_trial.data.vision import read_torchvision

    path = copy(place) if place else None
    if name := torchvision_class(data):
        return read_torchvision(name, data, path, tick)
    source = read_loader(data, path, tick)
    return (
        replace(source, test=partial(read_loader_test, data, copy(test), tick)) if test else source
    )


def _known(name: str, place: Place | None, access: Access) -> Source:
    if name == "digits":
        source = read_digits(place)
    elif name in cifar.EDITIONS:
        source = cifar.read_cifar(place, name) if place else cifar.obtain_cifar(name, access)
    else:
        source = idx.read_idx(place, name) if place else idx.obtain_idx(name, access)
    info, train = DATASETS[name].info, source.train
    if train.inputs.shape[1:] != info.shape:
        shapes = f"{train.inputs.shape[2:]}, not {info.shape[1:]}"
        raise Invalid(f"{train.origin}: the images are {shapes} as in {name}")
    return replace(source, classes=info.outputs)


def _recognised(place: Place, data: Data, field: str, tick: Tick) -> Source:
    if _is_npz(place):
        refuse_unused(data, "an NPZ file", uses=("target", "features"))
        return npz.read_npz(place, data)
    if name := cifar.edition_in(place):
        refuse_unused(data, name)
        return cifar.read_cifar(place, name)
    if idx.holds_idx(place) or idx.holds_idx(place.folders.get("raw", place)):
        refuse_unused(data, "IDX files")
        return idx.read_idx(place)
    from nasop_trial.data import folders

    if not folders.holds_pictures(place):
        raise _unknown(place, field)
    refuse_unused(data, "an image folder", uses=("resize",))
    return folders.read_folders(place, data, tick)


def _test_set(place: Place, data: Data, tick: Tick) -> Part:
    if _is_npz(place):
        return npz.read_npz_test(place, data)
    if name := cifar.edition_in(place):
        return cifar.read_cifar_test(place, name)
    if idx.holds_idx(place):
        return idx.read_idx_test(place)
    if is_table(place.name):
        raise Invalid(f"spec.data.test: {place} is a table, but the training set is not")
    from nasop_trial.data import folders

    if not folders.holds_pictures(place):
        raise _unknown(place, "spec.data.test")
    return folders.read_folders_test(place, data, tick)


def _is_npz(place: Place) -> bool:
    return place.is_file and place.name.lower().endswith(".npz")


def _unknown(place: Place, field: str) -> Invalid:
    if files := [name for name, file in place.children.items() if is_table(name) or _is_npz(file)]:
        return Invalid(f"{field}: {place} is a folder; name a file in it, such as {files[0]}")
    if place.name.lower().endswith((".xlsx", ".xls", ".ods", ".numbers")):
        return Invalid(f"{field}: {place} is a workbook; save its sheet as CSV")
    return Invalid(f"{field}: cannot tell what {place} holds; {_EXPECTED}")
