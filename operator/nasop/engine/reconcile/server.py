"""The HTTP endpoint through which workers reach the service of their run."""

import hmac
import time
from collections.abc import Callable
from weakref import WeakKeyDictionary

from aiohttp import web

from nasop.engine.reconcile.run import Run
from nasop.engine.state import Outdated
from nasop.engine.workers import read_claim, read_output, read_report
from nasop.protocol import MAX_REPORT_BYTES, TaskResult, decode, encode
from nasop.store import StoreError
from nasop.store.journal import JournalError

MAX_REQUESTS_A_SECOND = 100  # for each trial or rank of a worker


def make_app(find_run: Callable[[str], Run | None]) -> web.Application:
    app = web.Application(client_max_size=MAX_REPORT_BYTES)
    path = r"/v1/runs/{run}/workers/{worker:\d{1,9}}/{verb:claim|report|finding|output}"
    app.router.add_post(path, _Endpoint(find_run).handle)
    return app


class _Endpoint:
    def __init__(self, find_run: Callable[[str], Run | None]) -> None:
        self._find_run = find_run
        self._second = 0
        self._requests: WeakKeyDictionary[Run, dict[tuple[int, float], int]] = WeakKeyDictionary()

    async def handle(self, request: web.Request) -> web.Response:
        run, worker = self._find_run(request.match_info["run"]), int(request.match_info["worker"])
        if run is None or not run.is_open:
            raise web.HTTPServiceUnavailable(text="this run is not open")
        # The token of an ended worker is gone with it. All that it can get is "stop".
        if not run.service.has_ended(worker):
            _check_token(request, run.backend.token(worker))
        self._check_rate(run, worker)
        try:
            verb, body = request.match_info["verb"], await request.read()
            if verb == "report":
                return _answer(await run.service.report(worker, read_report(body)))
            if verb == "output":
                return _answer(await run.service.take_output(worker, read_output(body)))
            if verb == "finding":
                return _answer(await run.service.take_result(worker, decode(TaskResult, body)))
            if assignment := await run.service.claim(worker, read_claim(body)):
                return _answer(assignment)
        except ValueError as error:
            raise web.HTTPBadRequest(text=str(error)) from None
        except PermissionError as error:
            raise web.HTTPForbidden(text=str(error)) from None
        except (Outdated, StoreError, JournalError):
            raise web.HTTPServiceUnavailable(text="the journal could not be written") from None
        raise web.HTTPGone(text="there is nothing for this worker to do")

    def _check_rate(self, run: Run, worker: int) -> None:
        if (second := int(time.monotonic())) != self._second:
            self._second = second
            self._requests.clear()
        counts, known = (
            self._requests.setdefault(run, {}),
            run.state_store.state.workers.get(worker),
        )
        key = worker, known.assigned if known else 0.0  # so that quick trials are not held back
        counts[key] = counts.get(key, 0) + 1
        limit = MAX_REQUESTS_A_SECOND * (max(len(known.trials), known.ranks) if known else 1)
        if counts[key] > limit:
            text = f"at most {limit} requests a second; send steps together"
            raise web.HTTPTooManyRequests(text=text, headers={"Retry-After": "1"})


def _check_token(request: web.Request, token: str | None) -> None:
    shown = request.headers.get("Authorization", "").encode(errors="replace")
    if not token or not hmac.compare_digest(shown, f"Bearer {token}".encode()):
        raise web.HTTPUnauthorized(text="this is not the worker's token")


def _answer(message: object) -> web.Response:
    return web.Response(body=encode(message), content_type="application/json")
