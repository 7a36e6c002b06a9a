"""Unpacking and caching a dataset's files."""

import contextlib
import gzip
import os
import secrets
import zlib
from pathlib import Path

from nasop_trial.data.places import Place
from nasop_trial.errors import Invalid
from nasop_trial.log import say

CACHE_VARIABLE = "NASOP_CACHE"


def cache_folder() -> Path:
    if named := os.environ.get(CACHE_VARIABLE):
        return Path(named)
    # Not Path.expanduser, which raises for a container's user with no home.
    default = os.path.expanduser("~/.cache")  # noqa: PTH111
    return Path(os.environ.get("XDG_CACHE_HOME") or default) / "nasop"


def unpacked(file: Place) -> bytes:
    """The contents. Browsers unpack downloads without renaming, so names are no guide."""
    content = file.read()
    try:
        return gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content
    except (OSError, EOFError, zlib.error) as error:
        raise Invalid(f"{file} is truncated or damaged: {error}") from None


def read_cached(file: Path) -> bytes | None:
    """The unpacked contents; None if there are none to trust. Gzip has its own checksum."""
    try:
        return gzip.decompress(file.read_bytes())
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        say(f"Ignoring {file}, which is damaged: {error}")
    except OSError:
        pass
    return None


def keep(file: Path, content: bytes) -> None:
    """Caches atomically, so workers that race all win. A read-only cache only costs time."""
    partial = file.with_name(f".{file.name}.{secrets.token_hex(8)}")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(content)
        partial.replace(file)
    except OSError as error:
        say(f"Cannot cache {file}: {error.strerror}. Set {CACHE_VARIABLE} to a writable folder.")
        with contextlib.suppress(OSError):
            partial.unlink()
