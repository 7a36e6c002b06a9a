"""Workers as processes on this machine."""

from nasop.backends.local.backend import STILL_ENDING, LocalBackend, command_of
from nasop.backends.local.folder import WorkerFolder, discard_workers, left_behind
from nasop.backends.local.programs import ProgramFolders

__all__ = [
    "STILL_ENDING",
    "LocalBackend",
    "ProgramFolders",
    "WorkerFolder",
    "command_of",
    "discard_workers",
    "left_behind",
]
