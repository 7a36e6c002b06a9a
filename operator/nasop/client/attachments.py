"""Reads what goes along with a submission: files, a folder of code, and requirements."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from nasop.api.errors import SpecError
from nasop.api.trial import MAX_FILES_BYTES
from nasop.store.code import Code, CodeError, pack_code


def read_files(files: Iterable[str | Path]) -> dict[str, str]:
    """Their texts, by their own names."""
    texts: dict[str, str] = {}
    for path in map(Path, [files] if isinstance(files, str | Path) else files):
        if path.name in texts:
            raise SpecError(str(path), f'another of the files is also named "{path.name}"')
        texts[path.name] = _read_text(path)
    return texts


def read_code(folder: str | Path) -> Code:
    try:
        return pack_code(Path(folder))
    except CodeError as error:
        raise SpecError("code", str(error)) from None


def read_requirements(given: str | Path | Iterable[str]) -> list[str]:
    """A list as it is, or the lines of a requirements file."""
    if not isinstance(given, str | os.PathLike):
        return list(given) if isinstance(given, list | tuple) else sorted(given)
    if not Path(given).is_file():
        raise SpecError("requirements", f'"{given}" is no file; name packages in a list')
    text = re.sub(r"\\\r?\n", " ", _read_text(Path(given)).removeprefix("\ufeff"))
    lines = [re.sub(r"(^|\s)#.*", "", line).strip() for line in text.splitlines()]
    if options := [line for line in lines if re.search(r"^-|\s--", line)]:
        cause = f'"{options[0]}" has an option of pip, and only requirements can go along'
        raise SpecError(str(given), f"{cause}; name an index as PIP_INDEX_URL in trial.env")
    return list(filter(None, lines))


def _read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_FILES_BYTES:
            raise SpecError(str(path), f"has over {MAX_FILES_BYTES:,} bytes; put it into an image")
        return path.read_bytes().decode()
    except OSError as error:
        raise SpecError(str(path), f"cannot read the file: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SpecError(str(path), "is not UTF-8 text; put it into an image") from None
