"""What workers send and leave behind, turned into events."""

from nasop.engine.workers.collect import collect_worker
from nasop.engine.workers.messages import read_claim, read_output, read_report
from nasop.engine.workers.reading import parse_off_loop
from nasop.engine.workers.relay import Relay
from nasop.engine.workers.service import WorkerService
from nasop.engine.workers.uploads import record_uploads

__all__ = [
    "Relay",
    "WorkerService",
    "collect_worker",
    "parse_off_loop",
    "read_claim",
    "read_output",
    "read_report",
    "record_uploads",
]
