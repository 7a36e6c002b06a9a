"""Calls `spec.webhook` when a run ends or stalls. The URL is a secret, and no message holds it."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import aiohttp
from yarl import URL

from nasop.api.spec import Webhook
from nasop.api.status import Status
from nasop.api.units import seconds
from nasop.engine.observe import Conclusion, RunContext, last_progress
from nasop.engine.reconcile.background import Call
from nasop.engine.state import events as e

TIMEOUT = 10.0
RETRY_DELAYS = (1.0, 3.0, 9.0)
_SENT_FIELDS = ("phase", "reason", "message", "trials", "best", "confirmation", "spent", "storage")


class WebhookError(Exception):
    """Its message ends a sentence."""


FindUrl = Callable[[Webhook], Awaitable[URL]]  # raises WebhookError


def read_url(text: str, where: str) -> URL:
    """Raises WebhookError."""
    with suppress(ValueError):
        if (url := URL(text.strip())).scheme in ("http", "https") and url.host:
            return url
    raise WebhookError(f"{where} holds no http or https URL")


async def no_url(_settings: Webhook) -> URL:
    raise WebhookError("nothing here gives its URL")


class Notifier:
    """It calls at least once: a restart between a call and its record repeats the call."""

    def __init__(
        self, context: RunContext, find_url: FindUrl, status: Callable[[], Status]
    ) -> None:
        self._context, self._find_url, self._status = context, find_url, status
        self._checked: Webhook | None = None

    def due_at_end(self, conclusion: Conclusion | None) -> e.Notified | None:
        """A run that goes on and ends again has more trials, or another reason."""
        state = self._context.state
        if not (conclusion and state.manifest.webhook):
            return None
        ending = f"{conclusion.reason} {len(state.finished)}/{len(state.trials)}"
        latest = state.notified.get("end")
        may_be_mended = latest and latest.problem and latest.at < state.applied
        if latest and latest.ending == ending and not may_be_mended:
            return None
        has_failed = conclusion.phase == "Failed"
        return e.Notified(at=0.0, event="failed" if has_failed else "succeeded", ending=ending)

    def plan(
        self, ending: e.Notified | None, is_pausing: bool
    ) -> tuple[dict[Hashable, Call], float]:
        """What to do now, and when to ask again."""
        context, state = self._context, self._context.state
        if ending:
            return {"webhook": partial(self._notify, ending)}, math.inf
        if not (settings := state.manifest.webhook) or is_pausing:
            context.warnings.pop("webhook", None)
            self._checked = None
            return {}, math.inf
        if self._checked is not settings:
            return {"webhook": partial(self._check, settings)}, math.inf
        since, latest = last_progress(state, context.observed()), state.notified.get("stall")
        if latest and latest.at >= since:
            return {}, math.inf
        if context.now() < (deadline := since + seconds(settings.stalled_after)):
            return {}, deadline
        return {"webhook": partial(self._notify, e.Notified(at=0.0, event="stalled"))}, math.inf

    async def _check(self, settings: Webhook) -> None:
        """So that a mistake shows while somebody is still watching."""
        self._context.warnings.pop("webhook", None)
        try:
            await self._find_url(settings)
        except WebhookError as error:
            self._context.warnings["webhook"] = f"The webhook cannot be called, as {error}."
        self._checked = settings

    async def _notify(self, notice: e.Notified) -> None:
        context, epoch = self._context, self._context.epoch
        settings, problem = context.state.manifest.webhook, ""
        assert settings
        try:
            await post(await self._find_url(settings), self._body(notice))
        except WebhookError as error:
            problem = f"The webhook was not told that the run has {notice.event}, as {error}."
        if context.epoch == epoch:
            context.record(replace(notice, at=context.now(), problem=problem))

    def _body(self, notice: e.Notified) -> dict[str, Any]:
        status, (namespace, name, run) = self._status(), self._context.address.run.split("/")
        # A chat shows `text` as markup, so it holds nothing that a trial has printed.
        text = f"The nasop experiment {namespace}/{name} has {notice.event} ({status.reason})."
        if status.best:
            text += f" The best score is {status.best.score:.6g}, by trial {status.best.number}."
        head = {
            "event": notice.event,
            "namespace": namespace,
            "name": name,
            "run": run,
            "text": text,
        }
        return head | {k: v for k, v in status.to_json().items() if k in _SENT_FIELDS}


async def post(url: URL, body: dict[str, Any]) -> None:
    """Raises WebhookError."""
    timeout = aiohttp.ClientTimeout(total=TIMEOUT)
    async with aiohttp.ClientSession(timeout=timeout, trust_env=True) as session:
        for delay in 0, *RETRY_DELAYS:
            await asyncio.sleep(delay)
            try:
                async with session.post(url, json=body, allow_redirects=False) as response:
                    status = response.status
            except (aiohttp.ClientError, TimeoutError, ValueError) as error:
                problem = f"{url.host} could not be reached ({type(error).__name__})"
                continue
            if status < 300:
                return
            problem = f"{url.host} answered with status {status}"
            problem += ", and no redirect is followed" if status < 400 else ""
            if status < 500 and status != 429:
                break
    raise WebhookError(problem)
