"""What sets a trial apart from an ordinary one of the search."""

from collections.abc import Mapping
from typing import Any


def marks_of(trial: Mapping[str, Any]) -> list[str]:
    """Of a trial as `StoredRun.describe` gives it."""
    marks = [] if trial["stage"] == "search" else [trial["stage"]]
    if trial["retryOf"] is not None:
        marks.append(f"retry of {trial['retryOf']}")
    if trial["outsideSpace"]:
        marks.append("outside the space")
    return marks
