"""The trial's log, which is standard output."""

import contextlib
import sys


def say(text: str) -> None:
    """Work goes on when nobody reads the pipe any more."""
    with contextlib.suppress(OSError):
        sys.stdout.write(f"{text}\n")
        sys.stdout.flush()
