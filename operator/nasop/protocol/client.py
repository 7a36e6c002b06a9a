"""HTTP to the engine."""

import http.client
import time
from typing import Any, TypeVar
from urllib.parse import urlsplit

from nasop.protocol.codec import decode, encode
from nasop.protocol.messages import Assignment, Claim, Report, ReportResponse, TaskResult
from nasop.protocol.output import Output, OutputResponse

T = TypeVar("T")

TIMEOUT_SECONDS = 5.0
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
        secure = self._url.scheme == "https"
        connect = http.client.HTTPSConnection if secure else http.client.HTTPConnection
        connection = connect(self._url.netloc, timeout=TIMEOUT_SECONDS)
        try:
            connection.request("POST", path, body, self._headers)
            response = connection.getresponse()
            return response.status, response.read()
        finally:
            connection.close()
