"""Timers, threads, text and sequences, which know nothing of a run."""

from nasop.engine.util.meter import Clock, Meter, Timing, timed, unmetered
from nasop.engine.util.sequences import evenly
from nasop.engine.util.text import ESCAPE, clip, last_lines, printable
from nasop.engine.util.threads import DaemonThreads, compute

__all__ = [
    "ESCAPE",
    "Clock",
    "DaemonThreads",
    "Meter",
    "Timing",
    "clip",
    "compute",
    "evenly",
    "last_lines",
    "printable",
    "timed",
    "unmetered",
]
