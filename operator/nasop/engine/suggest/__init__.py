"""Where new trials come from: the searcher, the scheduler, earlier runs and stages."""

from nasop.engine.suggest.lineage import read_controller, supernet_of
from nasop.engine.suggest.observations import Cursor
from nasop.engine.suggest.profiling import load_table, sizer_of, timing_settings
from nasop.engine.suggest.proposer import Proposer
from nasop.engine.suggest.requests import retries, take_request, why_no_retry
from nasop.engine.suggest.scheduling import SchedulerDriver
from nasop.engine.suggest.suggester import Suggester
from nasop.engine.suggest.transitions import conclude, enter
from nasop.engine.suggest.warmstart import given_result

__all__ = [
    "Cursor",
    "Proposer",
    "SchedulerDriver",
    "Suggester",
    "conclude",
    "enter",
    "given_result",
    "load_table",
    "read_controller",
    "retries",
    "sizer_of",
    "supernet_of",
    "take_request",
    "timing_settings",
    "why_no_retry",
]
