"""What a change of status is worth telling, as Events."""

from collections.abc import Iterator
from dataclasses import dataclass

from nasop.api.status import Status
from nasop.engine.status import describe_profile, describe_warm_start

_TROUBLES = ("StoreUnavailable", "BackendError", "InternalError")


@dataclass(frozen=True)
class StatusEvent:
    reason: str
    text: str
    is_warning: bool = False
    is_milestone: bool = False  # never dropped


def events_for(old: Status, new: Status) -> Iterator[StatusEvent]:
    active = new.phase in ("Pending", "Running")
    if new.storage != old.storage and new.reason != "InvalidSpec":
        old = Status()
        yield StatusEvent("Started", f"Results are kept in {new.storage}.", is_milestone=True)
    elif (active and old.phase in ("Stopping", "Stopped", "Succeeded", "Failed")) or (
        old.phase == "Stopped" and new.trials != old.trials  # and it has ended already
    ):
        yield StatusEvent("Resumed", "The search goes on from where it was.", is_milestone=True)

    if old.stage and new.stage != old.stage:
        yield StatusEvent("NewStage", f"The {new.stage} stage has begun.", is_milestone=True)
    if new.hardware and new.hardware.cost_model and not (old.hardware and old.hardware.cost_model):
        yield StatusEvent("Profiled", describe_profile(new.hardware), is_milestone=True)
    if new.warm_start and not old.warm_start:
        yield StatusEvent("WarmStarted", describe_warm_start(new.warm_start), is_milestone=True)
    waited = {wait.reason for wait in old.waiting}
    for wait in new.waiting:
        if wait.reason not in waited:
            yield StatusEvent(
                wait.reason, f"{wait.trials} waiting: {wait.message}", is_warning=True
            )
    failed = {failure.cause: failure.trials for failure in old.failures}
    for failure in new.failures:
        if failure.trials > failed.get(failure.cause, 0):
            text = f"{failure.cause} ({failure.trials} so far): {failure.message}"
            yield StatusEvent("TrialFailed", text, is_warning=True)
    if (best := new.best) and not (old.best and old.best.number == best.number):
        yield StatusEvent("NewBest", f"Trial {best.number} leads with {best.score:.6g}.")
    for warning in new.warnings:
        if warning not in old.warnings:
            yield StatusEvent("Attention", warning, is_warning=True)
    if new.reason in _TROUBLES and new.reason != old.reason:
        yield StatusEvent(new.reason, new.message, is_warning=True)

    if not active and (new.phase, new.reason) != (old.phase, old.reason):
        text = new.message
        if new.phase == "Succeeded" and best:
            text += f" The best is trial {best.number}, with {best.score:.6g}."
        yield StatusEvent(new.phase, text, is_warning=new.phase == "Failed", is_milestone=True)
