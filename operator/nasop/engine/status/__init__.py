"""What users are told of a run."""

from nasop.engine.status.builder import RunFacts, Trouble, build_status
from nasop.engine.status.confirmation import confirmation_status
from nasop.engine.status.finalists import describe_profile, to_be_timed
from nasop.engine.status.search_log import log_line
from nasop.engine.status.summary import describe_warm_start

__all__ = [
    "RunFacts",
    "Trouble",
    "build_status",
    "confirmation_status",
    "describe_profile",
    "describe_warm_start",
    "log_line",
    "to_be_timed",
]
