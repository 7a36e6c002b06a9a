"""Pictures, in a folder for each class."""

import io
import unicodedata
from functools import partial

import numpy as np
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError

from nasop.api.data import Data
from nasop.api.units import counted
from nasop_trial.data.pictures import check_size, pixels, stack
from nasop_trial.data.places import Place, read_all
from nasop_trial.data.source import Part, Source, Tick
from nasop_trial.errors import Invalid
from nasop_trial.log import say

# Named, as some of Pillow's other formats start outside programs.
_FORMATS = ("BMP", "GIF", "JPEG", "PNG", "PPM", "TIFF", "WEBP")
_SUFFIXES = (
    *(".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".pbm", ".pgm", ".png", ".ppm", ".tif", ".tiff"),
    ".webp",
)
_TRAIN, _TEST = ("train", "training"), ("test", "testing")
_VALIDATION = ("val", "valid", "validation")


def holds_pictures(folder: Place) -> bool:
    return any(_is_picture(file) for inner in folder.folders.values() for file in inner.walk())


def read_folders(folder: Place, data: Data, tick: Tick) -> Source:
    train, test = _inner(folder, _TRAIN), _inner(folder, _TEST)
    if validation := _inner(folder, _VALIDATION) if train else None:
        say(f"Ignoring {validation}: validation samples are held out of {train}.")
    if test and test.folders and not train:
        raise Invalid(f"{folder} has {test.name}/ but no train/; put the classes' folders in one")
    return Source(
        _read(train or folder, data, tick),
        # Without classes, as in a competition, it cannot be scored.
        partial(_read, test, data, tick) if train and test and test.folders else None,
    )


def read_folders_test(folder: Place, data: Data, tick: Tick) -> Part:
    test = _inner(folder, _TEST)
    return _read(test if test and test.folders else folder, data, tick)


def _inner(folder: Place, names: tuple[str, ...]) -> Place | None:
    return next((inner for name, inner in folder.folders.items() if name.lower() in names), None)


def _is_picture(file: Place) -> bool:
    return file.name.lower().endswith(_SUFFIXES)


def _read(folder: Place, data: Data, tick: Tick) -> Part:
    files, labels = [], []
    skipped = [child for child in folder.children.values() if child.is_file]
    for name, inner in folder.folders.items():
        found = list(inner.walk())
        pictures = list(filter(_is_picture, found))
        if not pictures:
            raise Invalid(f"{inner} stands for a class, but has no {', '.join(_FORMATS)} file")
        skipped += [file for file in found if not _is_picture(file)]
        files += pictures
        labels += [unicodedata.normalize("NFC", name)] * len(pictures)
    if not files:
        raise Invalid(f"{folder} needs a folder of pictures for each class")
    if skipped:
        count = counted(len(skipped), "file")
        say(f"Ignoring {count}, such as {skipped[0]}: not a picture in a class's folder.")

    images: list[NDArray[np.uint8]] = []
    for file, content in zip(files, read_all(files, tick), strict=True):
        images.append(_decode(content, file, data.resize))
        check_size(images[-1], images[0], str(file))
    return Part(
        stack(images),
        np.array(labels),
        str(folder),
        lambda sample: files[sample].where.removeprefix(f"{folder}/"),
    )


def _decode(content: bytes, file: Place, resize: list[int] | None) -> NDArray[np.uint8]:
    try:
        with Image.open(io.BytesIO(content), formats=_FORMATS) as image:
            return pixels(image, resize, str(file))
    except UnidentifiedImageError:
        raise Invalid(f"{file} is not a picture, despite its name") from None
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise Invalid(f"cannot decode {file}: {error}") from None
