"""What trains a trial, the built-in trainer or a user's program, and where its workers run."""

from nasop.engine.runtime.backend import (
    STARTING,
    Backend,
    BackendError,
    Exited,
    Launch,
    Running,
    Waiting,
    WorkerRefused,
    WorkerRequest,
    WorkerView,
)
from nasop.engine.runtime.base import Runtime
from nasop.engine.runtime.command import (
    FILES_DIR,
    OUTPUT_DIR,
    PARAMS_VARIABLE,
    check_references,
    cites_trial,
)
from nasop.engine.runtime.new_arguments import only_passes_additions
from nasop.engine.runtime.output.ambiguities import FIRST_REPORT, mixed_units
from nasop.engine.runtime.output.parser import STOP_FLAG, OutputParser, OutputSummary
from nasop.engine.runtime.registry import runtime_of
from nasop.engine.runtime.resources import (
    as_quantity,
    check_resources,
    more_memory,
    resources_of,
    without_citations,
)
from nasop.engine.runtime.shape import shape_of
from nasop.engine.runtime.tags import VALUE_FORMAT, trial_tag
from nasop.engine.runtime.timeline import Timeline

__all__ = [
    "FILES_DIR",
    "FIRST_REPORT",
    "OUTPUT_DIR",
    "PARAMS_VARIABLE",
    "STARTING",
    "STOP_FLAG",
    "VALUE_FORMAT",
    "Backend",
    "BackendError",
    "Exited",
    "Launch",
    "OutputParser",
    "OutputSummary",
    "Running",
    "Runtime",
    "Timeline",
    "Waiting",
    "WorkerRefused",
    "WorkerRequest",
    "WorkerView",
    "as_quantity",
    "check_references",
    "check_resources",
    "cites_trial",
    "mixed_units",
    "more_memory",
    "only_passes_additions",
    "resources_of",
    "runtime_of",
    "shape_of",
    "trial_tag",
    "without_citations",
]
