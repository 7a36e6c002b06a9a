"""Recognises a command that runs a Python script."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_INTERPRETER = re.compile(r"python(3(\.[0-9]+)?)?")
_FLAGS = re.compile(r"-[uBO]+")  # those that act on a fork server as on the script


class Script(NamedTuple):
    interpreter: list[str]  # with its flags
    name: str  # a file's path, or a module's name
    is_module: bool


def parse(argv: Sequence[str]) -> tuple[Script, list[str]] | None:
    """The script and its arguments, or None if the command is anything else."""
    words = list(argv) if _is_python(argv[0]) else [*_through_shebang(argv[0]), *argv[1:]]
    if not words or not _is_python(words[0]):
        return None
    interpreter, rest = words[:1], words[1:]
    while rest and _FLAGS.fullmatch(rest[0]):
        interpreter.append(rest.pop(0))
    if len(rest) > 1 and rest[0] == "-m":
        return Script(interpreter, rest[1], is_module=True), rest[2:]
    if rest and not rest[0].startswith("-") and Path(rest[0]).is_file():
        return Script(interpreter, rest[0], is_module=False), rest[1:]
    return None


def python_of_path() -> str:
    return _which("python") or "python3"


def _is_python(program: str) -> bool:
    return bool(_INTERPRETER.fullmatch(Path(program).name))


def _through_shebang(program: str) -> list[str]:
    """The words that the kernel would put in its place, or one that is no interpreter."""
    with suppress(OSError):
        if path := _which(program):
            with Path(path).open("rb") as file:
                line = file.readline(256)
            if line.startswith(b"#!"):
                words = os.fsdecode(line[2:]).split()
                if len(words) == 2 and Path(words[0]).name == "env":
                    del words[0]
                return [*words, path]
    return [""]


def _which(program: str) -> str | None:
    folders = (
        [""] if os.sep in program else [f"{each or os.curdir}/" for each in os.get_exec_path()]
    )
    paths = (f"{folder}{program}" for folder in folders)
    return next((path for path in paths if os.access(path, os.X_OK) and Path(path).is_file()), None)
