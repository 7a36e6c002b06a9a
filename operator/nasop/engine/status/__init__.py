"""What users are told of a run."""

from nasop.engine.status.finalists import describe_profile, to_be_timed
from nasop.engine.status.phase import Trouble, phase_of
from nasop.engine.status.search_log import log_line
from nasop.engine.status.summary import describe_warm_start, summarize

__all__ = [
    "Trouble",
    "describe_profile",
    "describe_warm_start",
    "log_line",
    "phase_of",
    "summarize",
    "to_be_timed",
]
