"""Schedulers: which trials deserve more steps."""

from nasop.api.errors import SpecError
from nasop.api.spec import Spec
from nasop.schedule.base import (
    Fork,
    Judgement,
    Progress,
    Resume,
    Roster,
    Scheduler,
    Timings,
    Wait,
    last_step_of,
    misuse,
)
from nasop.search.registry import find_algorithm

__all__ = [
    "Fork",
    "Judgement",
    "Progress",
    "Resume",
    "Roster",
    "Scheduler",
    "Timings",
    "Wait",
    "last_step_of",
    "make_scheduler",
]

SCHEDULERS = {
    "asha": "nasop.schedule.asha:Asha",
    "auto": "nasop.schedule.auto:AutoScheduler",
    "hyperband": "nasop.schedule.hyperband:Hyperband",
    "median": "nasop.schedule.median:MedianRule",
    "none": "nasop.schedule.base:NoScheduler",
    "pbt": "nasop.schedule.pbt:PopulationBasedTraining",
    "plateau": "nasop.schedule.plateau:Plateau",
}


def make_scheduler(spec: Spec) -> Scheduler:
    """Raises SpecError."""
    name, field = spec.scheduler.algorithm, "spec.scheduler.algorithm"
    kind = find_algorithm(name, SCHEDULERS, "nasop.schedulers", Scheduler, field)
    try:
        scheduler: Scheduler = kind(spec)
    except SpecError:
        raise
    except Exception as error:  # a user's own, which must not pass for a fault of the operator
        raise SpecError(field, f"{name} failed to start: {error!r}") from error
    scheduler.settings(scheduler.Settings)
    if spec.scheduler.pause and not scheduler.pauses:
        raise misuse("pause", f"{name} never pauses a trial; auto, asha and hyperband can")
    return scheduler
