"""The folder of `trial.code`, as a zip archive that is named by its SHA-256."""

import hashlib
import io
import os
import shutil
import stat
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from nasop.store import layout
from nasop.store.base import HIDDEN, Store, StoreError
from nasop.store.files import explained

MAX_CODE_BYTES = 100 << 20

# These change without an edit of the code, and another checksum would need another run.
_SKIPPED = (
    *(".git", ".hg", ".svn", ".DS_Store", "*.ipynb", ".ipynb_checkpoints"),
    *(".env", ".env.*"),  # these hold secrets
    *("__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache", f"{HIDDEN}*", layout.STOP_FILE),
)
# What marks a virtual environment, a conda environment and a stored run.
_MARKS = ("pyvenv.cfg", "conda-meta", f"{layout.JOURNAL}/0000000001.json")


class CodeError(Exception):
    """The folder cannot be packed."""


@dataclass(frozen=True)
class Code:
    folder: Path
    names: frozenset[str]  # of its files, relative to the folder
    archive: bytes

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.archive).hexdigest()


def pack_code(folder: Path) -> Code:
    """The same files give the same archive anywhere. A link is packed as what it points to."""
    try:
        folder = folder.resolve()
        paths = {path.relative_to(folder).as_posix(): path for path in _walk(folder, folder, ())}
        _check(paths, folder)
        archive = io.BytesIO()
        with zipfile.ZipFile(archive, "w") as packed:  # uncompressed, as zlib's versions differ
            for name, path in paths.items():
                member = zipfile.ZipInfo(name)
                member.external_attr = _shared_mode(path.stat().st_mode) << 16
                packed.writestr(member, path.read_bytes())
    except OSError as error:
        raise CodeError(f"cannot read {error.filename}: {error.strerror}") from None
    except UnicodeEncodeError as error:
        raise CodeError(f"the name {error.object!r} is not UTF-8") from None
    return Code(folder, frozenset(paths), archive.getvalue())


def put_code(run: Store, code: Code) -> None:
    run.put(layout.code_key(code.digest), code.archive)


def fetch_code(run: Store, digest: str, target: Path) -> bool:
    """Unpacks it into `target`, for any user to read. False if it is not in the store yet."""
    key = layout.code_key(digest)
    if (archive := run.get(key)) is None:
        return False
    damaged = f"{run.url}/{key} is damaged"
    if hashlib.sha256(archive).hexdigest() != digest:
        raise StoreError(f"{damaged}: its checksum is wrong")
    try:
        with zipfile.ZipFile(io.BytesIO(archive)) as packed, explained("write", target):
            _unpack(packed, target)
    except zipfile.BadZipFile as error:
        raise StoreError(f"{damaged}: {error}") from None
    return True


def _walk(folder: Path, top: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    """Files, and the links that cannot be followed."""
    above = (*above, folder.resolve())
    for path in sorted(folder.iterdir()):
        if any(map(path.match, _SKIPPED)) or any((path / mark).exists() for mark in _MARKS):
            continue
        if path.is_dir() and path.resolve().is_relative_to(top) and path.resolve() not in above:
            yield from _walk(path, top, above)
        elif path.is_file() or path.is_symlink():
            yield path


def _check(paths: dict[str, Path], top: Path) -> None:
    strays = [
        name
        for name, path in paths.items()
        if not (path.is_file() and Path(os.path.realpath(path)).is_relative_to(top))
    ]
    if strays:
        raise CodeError(f"these links leave the folder, or lead nowhere: {', '.join(strays)}")
    sizes = {name: path.stat().st_size for name, path in paths.items()}
    if (total := sum(sizes.values())) > MAX_CODE_BYTES:
        largest = ", ".join(sorted(sizes, key=lambda name: -sizes[name])[:3])
        raise CodeError(
            f"has {total >> 20:,} MiB, and may have {MAX_CODE_BYTES >> 20}; "
            f"its largest files are {largest}"
        )


def _unpack(packed: zipfile.ZipFile, target: Path) -> None:
    _make_shared_folder(target)
    for member in packed.infolist():
        name = PurePosixPath(member.filename)
        if name.is_absolute() or ".." in name.parts:
            raise zipfile.BadZipFile(f"{member.filename!r} leaves the folder")
        path = target / name
        _make_shared_folder(path.parent)
        with packed.open(member) as source, path.open("wb") as file:
            shutil.copyfileobj(source, file)
        path.chmod(_shared_mode(member.external_attr >> 16))


def _make_shared_folder(folder: Path) -> None:
    if not folder.is_dir():
        _make_shared_folder(folder.parent)
        folder.mkdir()
        folder.chmod(0o755)  # whatever the umask


def _shared_mode(mode: int) -> int:
    return 0o755 if mode & stat.S_IXUSR else 0o644
