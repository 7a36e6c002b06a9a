"""What Linux tells of processes' memory, and hides of it."""

import ctypes
import sys
from contextlib import suppress
from pathlib import Path

_PR_SET_DUMPABLE = 4


def hide_process() -> None:
    """A program shares our user and our processes, and must not read our keys from /proc."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)


def oom_kills() -> int:
    """How many processes the kernel has killed for memory, where it says so."""
    with suppress(OSError):
        for line in Path("/proc/vmstat").read_text().splitlines():
            if line.startswith("oom_kill "):
                return int(line.split()[1])
    return 0
