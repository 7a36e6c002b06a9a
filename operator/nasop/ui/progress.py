"""How far a search has come, by its status alone, as that is all that a cluster's list has."""

from nasop.api.status import Status
from nasop.api.units import seconds


def progress_of(status: Status) -> float | None:
    """From 0 to 1, or None if there is no telling."""
    if status.phase == "Succeeded":
        return 1
    if not (status.spent and status.forecast and (whole := seconds(status.forecast.duration))):
        return None
    return min(1, seconds(status.spent.duration) / whole)
