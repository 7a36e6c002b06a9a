"""Reads a stored run, for the command line, the report and the Python client."""

from nasop.results.analysis import Importance, advise, importance
from nasop.results.download import download_checkpoint
from nasop.results.edits import Advice
from nasop.results.run import FINAL_PHASES, StoredRun, find_run, tag_of
from nasop.results.table import as_rows, leaves, read_condition, select

__all__ = [
    "FINAL_PHASES",
    "Advice",
    "Importance",
    "StoredRun",
    "advise",
    "as_rows",
    "download_checkpoint",
    "find_run",
    "importance",
    "leaves",
    "read_condition",
    "select",
    "tag_of",
]
