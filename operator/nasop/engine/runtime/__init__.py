"""What trains a trial, the built-in trainer or a user's program, and where its workers run."""

from nasop.engine.runtime.backend import (
    MAX_LOG_BYTES,
    STARTING,
    Backend,
    BackendError,
    Exited,
    Running,
    Waiting,
    WorkerRefused,
    WorkerSpec,
    WorkerStatus,
)
from nasop.engine.runtime.command import (
    FILES_DIR,
    OUTPUT_DIR,
    PARAMS_VARIABLE,
    Launch,
    build_launch,
    check_references,
    cites_trial,
    keeps_checkpoints,
    trial_tag,
)
from nasop.engine.runtime.output import STOP_FLAG, OutputParser
from nasop.engine.runtime.program import check_metric_source, files_of, last_save, sidecar_of
from nasop.engine.runtime.shape import check_shape, reuses, shape_of

__all__ = [
    "FILES_DIR",
    "MAX_LOG_BYTES",
    "OUTPUT_DIR",
    "PARAMS_VARIABLE",
    "STARTING",
    "STOP_FLAG",
    "Backend",
    "BackendError",
    "Exited",
    "Launch",
    "OutputParser",
    "Running",
    "Waiting",
    "WorkerRefused",
    "WorkerSpec",
    "WorkerStatus",
    "build_launch",
    "check_metric_source",
    "check_references",
    "check_shape",
    "cites_trial",
    "files_of",
    "keeps_checkpoints",
    "last_save",
    "reuses",
    "shape_of",
    "sidecar_of",
    "trial_tag",
]
