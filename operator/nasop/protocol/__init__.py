"""What a worker and the engine say to each other. Standard library only.

A worker posts JSON to the URL in `NASOP_URL`, with `NASOP_TOKEN` as its bearer token:

    POST {url}/claim    Claim      -> Assignment, or 410 when there is nothing for it to do
    POST {url}/report   Report     -> ReportResponse
    POST {url}/finding  TaskResult -> ReportResponse
    POST {url}/output   Output     -> OutputResponse

All are idempotent, and a 200 means that the news is in the journal. 400 and 413 mean that the
message will never be accepted. After any other answer, or none, the worker tries again later.
"""

from nasop.protocol.codec import decode, encode
from nasop.protocol.histogram import MAX_HISTOGRAMS, Histogram
from nasop.protocol.messages import (
    Assignment,
    Cause,
    Claim,
    Ending,
    Metrics,
    Program,
    Report,
    ReportResponse,
    SidecarConfig,
    Start,
    StoreAddress,
    Task,
    TaskResult,
    Timing,
    Update,
)
from nasop.protocol.output import Chunk, Exit, Output, OutputResponse

URL_VARIABLE = "NASOP_URL"
TOKEN_VARIABLE = "NASOP_TOKEN"
INSTANCE_VARIABLE = "NASOP_INSTANCE"
THREADS_VARIABLE = "NASOP_THREADS"
FILES_VARIABLE = "NASOP_FILES"  # the folder of `trial.files`
SCRATCH_VARIABLE = "NASOP_SCRATCH"  # a folder that is removed however the worker ends
ADDRESS_VARIABLE = "NASOP_ADDRESS"  # at which a trial's other pods reach this one

# A worker that was interrupted must not look complete to Kubernetes, which may want to resume it.
EXIT_INTERRUPTED = 143

MAX_REPORT_BYTES = 1 << 20
MAX_METRICS = 100
MAX_METRIC_NAME = 128

__all__ = [
    "ADDRESS_VARIABLE",
    "EXIT_INTERRUPTED",
    "FILES_VARIABLE",
    "INSTANCE_VARIABLE",
    "MAX_HISTOGRAMS",
    "MAX_METRICS",
    "MAX_METRIC_NAME",
    "MAX_REPORT_BYTES",
    "SCRATCH_VARIABLE",
    "THREADS_VARIABLE",
    "TOKEN_VARIABLE",
    "URL_VARIABLE",
    "Assignment",
    "Cause",
    "Chunk",
    "Claim",
    "Ending",
    "Exit",
    "Histogram",
    "Metrics",
    "Output",
    "OutputResponse",
    "Program",
    "Report",
    "ReportResponse",
    "SidecarConfig",
    "Start",
    "StoreAddress",
    "Task",
    "TaskResult",
    "Timing",
    "Update",
    "decode",
    "encode",
    "worker_url",
]


def worker_url(server_url: str, run_id: str, worker: int) -> str:
    return f"{server_url}/v1/runs/{run_id}/workers/{worker}"
