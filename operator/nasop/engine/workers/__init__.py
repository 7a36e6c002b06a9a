"""What workers send and leave behind, turned into events."""

from nasop.engine.workers.collect import Collector
from nasop.engine.workers.limits import check_claim
from nasop.engine.workers.relay import Relay
from nasop.engine.workers.service import WorkerService

__all__ = ["Collector", "Relay", "WorkerService", "check_claim"]
