"""Ends a forked trial as the interpreter would, but without taking its libraries apart."""

from __future__ import annotations

import atexit
import gc
import io
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, NoReturn

from .processes import LIBC

_BUFFERS = io.BufferedWriter, io.BufferedRandom
_FILE: type = io.IOBase.__base__  # type: ignore[assignment]  # in C, so quick to test for
_flush_c_streams = LIBC.fflush


def status_of(program: Callable[[], object]) -> int:
    """Runs it, and prints what the interpreter prints when a program ends so."""
    try:
        program()
    except SystemExit as stop:
        if stop.code is None or isinstance(stop.code, int):
            return (stop.code or 0) & 0xFF
        print(stop.code, file=sys.stderr)
        return 1
    except BaseException as error:
        frames = error.__traceback__
        while frames and _is_ours(frames.tb_frame.f_globals):
            frames = frames.tb_next
        flush([sys.stdout])
        sys.excepthook(type(error), error.with_traceback(frames), frames)
        return 128 + signal.SIGINT if isinstance(error, KeyboardInterrupt) else 1
    return 0


def _is_ours(namespace: dict[str, Any]) -> bool:
    ours = (f"{__package__}.", "nasop_sdk._function", "importlib")
    return str(namespace.get("__name__")).startswith(ours)


def end(status: int, inherited_files: Iterable[Any] = ()) -> NoReturn:
    """What was made before the fork is frozen, so the collector lists the trial's objects alone."""
    try:
        threading._shutdown()  # type: ignore[attr-defined]
        atexit._run_exitfuncs()
        threading.excepthook = lambda _: None  # the interpreter would have halted daemon threads
        objects = gc.get_objects()
        kinds = {kind for kind in set(map(type, objects)) if hasattr(kind, "__del__")}
        _finalize([each for each in objects if type(each) in kinds])
    finally:
        flush([*inherited_files, sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__])
        _flush_c_streams(None)
        os._exit(status)


def buffered_files() -> list[Any]:
    """The open files that may hold unwritten data, outermost first."""
    kinds = {io.TextIOWrapper, *_BUFFERS}
    found = []
    for file in [each for each in gc.get_objects() if type(each) in kinds]:
        with suppress(OSError, ValueError):
            if file.writable() and file.seekable():
                found.append(file)
    return sorted(found, key=_layer)


def _finalize(objects: list[Any]) -> None:
    flush([sys.stdout, sys.stderr])
    for each in sorted(objects, key=_layer):
        with suppress(Exception):
            if _is_standard_stream(each):
                each.flush()
            else:
                each.__del__()


def _layer(thing: object) -> int:
    """Whatever writes to a file is closed before that file."""
    kind = type(thing)
    if issubclass(kind, io.FileIO):
        return 4
    if issubclass(kind, _BUFFERS):
        return 3
    if issubclass(kind, io.TextIOWrapper):
        return 1
    return 2 if issubclass(kind, _FILE) else 0  # such as gzip's


def _is_standard_stream(thing: Any) -> bool:
    with suppress(Exception):
        return isinstance(thing, _FILE) and thing.fileno() <= 2  # type: ignore[attr-defined]
    return False


def flush(files: Iterable[Any]) -> None:
    for file in files:
        with suppress(Exception):
            file.flush()
