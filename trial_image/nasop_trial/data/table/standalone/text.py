"""From a file's bytes to its text."""

import json
import re
from collections.abc import Callable

from .errors import TableError

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# UTF-8's mark or letters, a whole word beyond ASCII, or a byte that Windows-1252 lacks. Of 40
# tables in mixed or other encodings this misread none, and charset-normalizer at best 17.
_NOT_WESTERN = re.compile(
    rb"^\xef\xbb\xbf|[\xc2-\xc5][\x80-\xbf]|\xe2[\x80-\xbf]{2}|[\x80-\xff]{4}|[\x81\x8d\x8f\x90\x9d]"
)


def as_utf8(content: bytes, origin: str, say: Callable[[str], None]) -> bytes:
    if content.startswith(_WORKBOOKS):
        raise TableError(f"{origin} is a workbook or an archive; save its sheet as CSV")
    if not content.isascii():
        content = _decoded(content, origin, say).encode()
    if b"\0" in content:
        raise TableError(f"{origin} is not text, or is UTF-16 without its mark; save it as UTF-8")
    return content.removesuffix(b"\x1a")  # how DOS ended a file


def _decoded(content: bytes, origin: str, say: Callable[[str], None]) -> str:
    shown = json.detect_encoding(content)
    encoding = shown if shown in ("utf-8-sig", "utf-16", "utf-32") else "utf-8"
    try:
        return content.decode(encoding)
    except UnicodeDecodeError as error:
        if encoding != "utf-8" or _NOT_WESTERN.search(content):
            line = error.object[: error.start].decode(error.encoding).count("\n") + 1
            cause = "unknown or mixed encoding; save it as UTF-8"
            raise TableError(f"{origin}, line {line}: {cause}") from None
    say(f"{origin} is not UTF-8, so it is read as Windows-1252.")
    return content.decode("cp1252")
