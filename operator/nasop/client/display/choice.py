"""Chooses how to show progress, by where the output goes."""

import sys
import threading

from nasop.client.display.lines import LineProgress
from nasop.client.display.live import NotebookProgress, TerminalProgress
from nasop.client.display.progress import Progress
from nasop.client.display.tables import console


def open_progress(name: str, since: float = 0.0) -> Progress:
    """Trials that ended before the time `since` are shown as earlier ones."""
    ipython = sys.modules.get("IPython")
    if ipython and hasattr(ipython.get_ipython(), "kernel"):
        return NotebookProgress(name, since, sys.modules["IPython.display"].display)
    out = console()
    # A live table takes over the terminal, which another thread may be using.
    is_ours = threading.current_thread() is threading.main_thread()
    if is_ours and out.is_terminal and not out.is_dumb_terminal:
        return TerminalProgress(name, since)
    return LineProgress(name, since)
