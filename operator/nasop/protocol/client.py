"""HTTP to the engine."""

import http.client
import time
from contextlib import suppress
from typing import Any, TypeVar
from urllib.parse import urlsplit

from nasop.protocol.codec import decode, encode
from nasop.protocol.messages import Assignment, Claim, Report, ReportResponse, TaskResult
from nasop.protocol.output import Output, OutputResponse

T = TypeVar("T")

TIMEOUT_SECONDS = 5.0
KEPT_SECONDS = 0.5  # a connection is worth keeping only between quick messages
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
        self._idle: list[tuple[http.client.HTTPConnection, float]] = []  # with its last use

    def claim(self, claim: Claim) -> Assignment:
        return self._post("claim", claim, Assignment)

    def report(self, report: Report) -> ReportResponse:
        return self._post("report", report, ReportResponse)

    def send_result(self, result: TaskResult) -> ReportResponse:
        return self._post("finding", result, ReportResponse)

    def send_output(self, output: Output) -> OutputResponse:
        return self._post("output", output, OutputResponse)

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
        """Safe from any thread. Every message can be repeated without harm."""
        # There may be no idle connection, and the engine may have closed one.
        with suppress(IndexError, ConnectionError):
            connection, used = self._idle.pop()
            if time.monotonic() < used + KEPT_SECONDS:
                return self._exchange_over(connection, path, body)
            connection.close()
        secure = self._url.scheme == "https"
        connect = http.client.HTTPSConnection if secure else http.client.HTTPConnection
        return self._exchange_over(connect(self._url.netloc, timeout=TIMEOUT_SECONDS), path, body)

    def _exchange_over(
        self, connection: http.client.HTTPConnection, path: str, body: bytes
    ) -> tuple[int, bytes]:
        try:
            connection.request("POST", path, body, self._headers)
            response = connection.getresponse()
            answer = response.status, response.read()
        except BaseException:
            connection.close()
            raise
        if response.status == 200:
            self._idle.append((connection, time.monotonic()))
        else:  # a new one may reach an engine that does have the run
            connection.close()
        return answer
