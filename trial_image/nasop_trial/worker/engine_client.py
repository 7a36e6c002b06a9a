"""HTTP to the engine."""

import http.client
import math
import time
from collections.abc import Callable
from typing import Any, TypeVar
from urllib.parse import urlsplit

from nasop.protocol import Assignment, Claim, Report, ReportResponse, TaskResult, decode, encode
from nasop_trial.log import say
from nasop_trial.worker.background import Background
from nasop_trial.worker.process import Process

T = TypeVar("T")

TIMEOUT_SECONDS = 5.0
PATIENCE = 300.0
# An engine that says "too many requests" is there, and only wants a slower pace.
PACE_TRIES, PACE_SECONDS = 12, 0.1


class Unreachable(Exception):
    """Worth another try."""


class NothingToDo(Unreachable):
    """The last word on a claim. For a report it is one more answer to try again after."""


class Refused(Exception):
    """The engine will never accept this message."""


class EngineClient:
    """Uses http.client, which knows no proxies or redirects: the token goes nowhere else."""

    def __init__(self, url: str, token: str) -> None:
        """Raises ValueError unless `url` is an HTTP URL."""
        self._url = urlsplit(url)
        if self._url.scheme not in ("http", "https") or not self._url.hostname:
            raise ValueError(f"{url!r} is not an http:// or https:// URL")
        self._headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}

    def claim(self, claim: Claim) -> Assignment:
        return self._post("claim", claim, Assignment)

    def report(self, report: Report) -> ReportResponse:
        return self._post("report", report, ReportResponse)

    def send_result(self, result: TaskResult) -> ReportResponse:
        return self._post("finding", result, ReportResponse)

    def _post(self, verb: str, message: Any, answer: type[T]) -> T:
        path = f"{self._url.path.rstrip('/')}/{verb}"
        try:
            for _ in range(PACE_TRIES):
                status, body = self._exchange(path, encode(message))
                if status != 429:
                    break
                time.sleep(PACE_SECONDS)
        except (OSError, http.client.HTTPException) as error:
            raise Unreachable(f"{self._url.netloc}: {error}") from None
        if status == 200:
            try:
                return decode(answer, body)
            except ValueError as error:
                raise Unreachable(f"{self._url.netloc}: unreadable answer: {error}") from None
        problem = {400: Refused, 413: Refused, 410: NothingToDo}.get(status, Unreachable)
        text = " ".join(body[:300].decode(errors="replace").split())
        raise problem(f"{self._url.netloc}: HTTP {status} {text}".rstrip())

    def _exchange(self, path: str, body: bytes) -> tuple[int, bytes]:
        secure = self._url.scheme == "https"
        connect = http.client.HTTPSConnection if secure else http.client.HTTPConnection
        connection = connect(self._url.netloc, timeout=TIMEOUT_SECONDS)
        try:
            connection.request("POST", path, body, self._headers)
            response = connection.getresponse()
            return response.status, response.read()
        finally:
            connection.close()


def with_retries(process: Process, call: Callable[[], T], patience: float | None = None) -> T:
    """Raises Unreachable after SIGTERM, or if the engine stays away."""
    deadline, delay = time.monotonic() + (patience or PATIENCE), 0.1
    while not process.terminated():
        running = Background(call)
        if not process.wait(running.wait, math.inf, once_terminated=0.5):
            break
        try:
            return running.result()
        except NothingToDo:
            raise
        except Unreachable as error:
            if time.monotonic() >= deadline:
                say(f"Cannot reach the engine, giving up: {error}")
                raise
            say(f"Cannot reach the engine, trying again: {error}")
        process.sleep(delay)
        delay = min(2 * delay, 5.0)
    raise Unreachable("told to terminate")
