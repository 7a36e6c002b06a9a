"""A file's bytes as text."""

import json
from collections.abc import Container


class NotText(ValueError):
    def __init__(self, line: int, encoding: str) -> None:
        super().__init__(f"line {line}: not valid {encoding}; save the file as UTF-8")
        self.line, self.encoding = line, encoding


def decode(data: bytes, only: Container[str] | None = None, errors: str = "strict") -> str:
    """UTF-8, or the UTF-16 or -32 that the first bytes show, if it is in `only`. Raises NotText.

    In `only`, "utf-8-sig", "utf-16" and "utf-32" are those with a byte order mark.
    """
    shown = json.detect_encoding(data)
    try:
        return data.decode(shown if only is None or shown in only else "utf-8", errors)
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(error.encoding).count("\n") + 1
        raise NotText(line, error.encoding.upper()[: len("UTF-16")]) from None
