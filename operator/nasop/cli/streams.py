"""Output that a reader may walk away from.

Ctrl-C on `nasop run | tee log` ends `tee` first, and a closed terminal takes nothing more. Trials
must still get to save, and the exit status must still be the experiment's.
"""

import errno
import io
import sys
from typing import Any, TextIO


class _PipeFile(io.FileIO):
    exits_when_broken = False

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            if error.errno not in (errno.EPIPE, errno.EIO):
                raise
            if _PipeFile.exits_when_broken:
                _PipeFile.exits_when_broken = False
                raise SystemExit(0) from None
            return len(data)


def ignore_broken_pipes() -> None:
    sys.stdout, sys.stderr = (stream and _reopened(stream) for stream in (sys.stdout, sys.stderr))


def exit_on_broken_pipe() -> None:
    """For a command that only follows something, and would go on for nobody."""
    _PipeFile.exits_when_broken = True


def _reopened(stream: TextIO) -> TextIO:
    buffer = io.BufferedWriter(_PipeFile(stream.fileno(), "w", closefd=False))
    return io.TextIOWrapper(buffer, stream.encoding, "backslashreplace", line_buffering=True)
