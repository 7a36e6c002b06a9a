"""Writes an experiment's status and Events, sparingly."""

import logging
import time
from contextlib import suppress
from datetime import UTC, datetime

from pydantic import ValidationError

from nasop.api.base import GROUP, KIND, PLURAL, VERSION
from nasop.api.status import Condition, Status
from nasop.backends.kubernetes.api import Api, ApiError, Object, path_of
from nasop.controller.events import events_for
from nasop.engine.util import clip

# The spend and the forecast change all the time. Alone they are worth a write only this often.
CLOCK_REFRESH = 300.0
# Events about trials: a burst, and then one every so many seconds.
EVENT_BURST = 25
EVENT_SPACING = 30.0

_HOLDS_IN = {
    "Progressing": ("Pending", "Running", "Stopping"),
    "Stopped": ("Stopped",),
    "Succeeded": ("Succeeded",),
    "Failed": ("Failed",),
}
_HEALTHY_REASONS = ("Starting", "TrialsRunning", "TrialsDone", "SpaceUsedUp", "PatienceSpent")

log = logging.getLogger(__name__)


def with_conditions(status: Status, before: Status, generation: int, now: str) -> Status:
    earlier = {condition.type: condition for condition in before.conditions}
    conditions = []
    for kind, phases in _HOLDS_IN.items():
        holds = status.phase in phases
        if kind == "Progressing":
            holds = holds and status.reason in _HEALTHY_REASONS
        value, old = "True" if holds else "False", earlier.get(kind)
        explains = holds or kind == "Progressing"
        conditions.append(
            Condition.model_validate(
                {
                    "type": kind,
                    "status": value,
                    "reason": status.reason if explains else status.phase,
                    "message": status.message if explains else "",
                    "lastTransitionTime": (
                        old.last_transition_time if old and old.status == value else now
                    ),
                    "observedGeneration": generation,
                }
            )
        )
    return status.model_copy(update={"conditions": conditions, "observed_generation": generation})


def _gist(status: Status) -> object:
    return status.phase, status.reason, status.requests, status.storage_access


class Publisher:
    def __init__(self, api: Api, body: Object) -> None:
        self._api = api
        metadata = body["metadata"]
        self._subject = {
            "apiVersion": f"{GROUP}/{VERSION}",
            "kind": KIND,
            **{key: metadata[key] for key in ("namespace", "name", "uid")},
        }
        self.status = Status()  # as last written
        with suppress(ValidationError):
            self.status = Status.model_validate(body.get("status") or {})
        self._written = time.monotonic()
        self._event_debt = 0.0  # the time by which the Events so far are paid off

    def delay_for(self, status: Status, generation: int, spacing: float) -> float:
        """Progress waits until so long after the last write. What a user may wait for does not."""
        before = self.status
        is_urgent = generation != before.observed_generation or _gist(status) != _gist(before)
        return 0.0 if is_urgent else max(0.0, self._written + spacing - time.monotonic())

    async def publish(self, status: Status, generation: int) -> bool:
        """Whether it was worth a write. Raises ApiError."""
        now, before = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}", self.status
        status = with_conditions(status, before, generation, now)
        clocks = {"spent": before.spent, "forecast": before.forecast}
        recent = time.monotonic() < self._written + CLOCK_REFRESH
        if (status.model_copy(update=clocks) if recent else status).to_json() == before.to_json():
            return False
        subject = self._subject
        patch = [
            {"op": "test", "path": "/metadata/uid", "value": subject["uid"]},
            {"op": "add", "path": "/status", "value": status.to_json()},
        ]
        path = path_of(PLURAL, subject["namespace"], subject["name"])
        await self._api.call("PATCH", f"{path}/status", patch)
        for event in events_for(before, status):
            log.info(
                "%s/%s: %s: %s", subject["namespace"], subject["name"], event.reason, event.text
            )
            if event.is_milestone or self._can_afford_event():
                await self._post_event(event.reason, event.text, event.is_warning, now)
        # Last, as the supervisor lets go of a run once this says that it has succeeded.
        self.status, self._written = status, time.monotonic()
        return True

    def _can_afford_event(self) -> bool:
        now = time.monotonic()
        if self._event_debt > now + EVENT_BURST * EVENT_SPACING:
            return False
        self._event_debt = max(self._event_debt, now) + EVENT_SPACING
        return True

    async def _post_event(self, reason: str, text: str, is_warning: bool, now: str) -> None:
        event = {
            # Sorted by name, Events of the same second stay in order.
            "metadata": {"name": f"{self._subject['name']}.{time.time_ns():x}"},
            "involvedObject": self._subject,
            "type": "Warning" if is_warning else "Normal",
            "reason": reason,
            "message": clip(text, 1000),
            "source": {"component": "nasop"},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        with suppress(ApiError):  # the status says it too
            await self._api.call("POST", path_of("events", self._subject["namespace"]), event)
