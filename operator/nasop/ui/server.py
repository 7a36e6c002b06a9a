"""The routes. Those under /api serve the page alone, and are no public interface."""

import asyncio
import json
import socket
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler

from nasop.api.errors import SpecError
from nasop.engine.state import NotFound
from nasop.engine.util import DaemonThreads
from nasop.report import charts, templates
from nasop.ui import actions, compare_views, guard, logs, run_views, selection, trial_views
from nasop.ui.address import Address
from nasop.ui.catalog import Catalog
from nasop.ui.live_run import LiveRun
from nasop.ui.origin import UNREADABLE, Origin, RunKey
from nasop.ui.progress import progress_of

_HERE = Path(__file__).parent
_RUN = "/runs/{namespace}/{name}/{run}"
_TRIAL = _RUN + "/trials/{trial:[0-9]{1,18}}"
_THREADS = DaemonThreads("ui")


class _Call:
    """A request, as a route reads it on its thread."""

    def __init__(self, catalog: Catalog, request: web.Request, query: str) -> None:
        self.catalog, self.parts = catalog, request.match_info
        self.address = Address.parse(request.rel_url.raw_path.removeprefix(guard.API), query)

    @property
    def key(self) -> RunKey:
        return RunKey.parse("/".join(self.parts[part] for part in RunKey._fields))

    @property
    def live(self) -> LiveRun:
        return self.catalog.run(self.key)

    @property
    def trial(self) -> int:
        return int(self.parts["trial"])


def _chart(call: _Call) -> Any:
    with call.live.reading() as snapshot:
        return selection.figure_for(snapshot, call.address)


def _unknown(call: _Call) -> Any:
    raise NotFound(f"there is no page {call.address.path}")


# A route gives JSON, or the name of a template with its values.
_READS: dict[str, Callable[[_Call], Any]] = {
    "/": lambda c: ("list.html", {"listed": c.catalog.listed()}),
    "/compare": lambda c: compare_views.compare_page(c.catalog, c.address),
    "/compare/chart": lambda c: compare_views.compare_chart(c.catalog, c.address),
    _RUN: lambda c: run_views.run_page(c.live, "", c.address),
    f"{_RUN}/{{tab:{'|'.join(filter(None, run_views.TABS))}}}": lambda c: run_views.run_page(
        c.live, c.parts["tab"], c.address
    ),
    f"{_RUN}/chart": _chart,
    f"{_RUN}/advice": lambda c: ("advice.html", {"advice": c.live.findings().advice}),
    f"{_RUN}/importance": lambda c: charts.importance_chart(c.live.findings().importance),
    f"{_RUN}/log": lambda c: logs.log_of_search(c.live),
    _TRIAL: lambda c: trial_views.trial_page(c.live, c.trial, c.address),
    f"{_TRIAL}/chart": lambda c: trial_views.trial_curve(c.live, c.trial, c.address.get("metric")),
    f"{_TRIAL}/history": lambda c: {"text": trial_views.history(c.live, c.trial), "note": ""},
    f"{_TRIAL}/log": lambda c: logs.log_of_trial(c.live, c.trial, c.address.number("attempt")),
}
_ACTION = _RUN + "/{action:stop|resume|retry|add}"


def _act(call: _Call) -> Any:
    return asdict(actions.act(call.catalog.origin, call.key, call.parts["action"], call.address))


def make_app(origin: Origin) -> web.Application:
    """Raises ModuleNotFoundError without the `analysis` extra."""
    catalog, files = Catalog(origin), _static_files()
    environment = templates.environment(_HERE / "templates")
    environment.globals |= {"origin": origin, "RunKey": RunKey, "Chart": charts.Chart}
    environment.globals |= {"name_of": selection.name_of, "progress_of": progress_of}
    for name in "run.html", "widgets.html", "parts.html":
        environment.get_template(name)  # compiled now, and not while the first view waits

    def answer(route: Callable[[_Call], Any], call: _Call) -> web.Response:
        try:
            found = route(call)
        except (SpecError, *UNREADABLE) as error:
            status = (
                400 if isinstance(error, SpecError) else 404 if isinstance(error, NotFound) else 502
            )
            return web.Response(status=status, text=str(error))
        if isinstance(found, tuple):
            html = environment.get_template(found[0]).render(found[1], address=call.address)
            return web.Response(body=html.encode(errors="replace"), content_type="text/html")
        return web.json_response(text=json.dumps(found))

    def threaded(route: Callable[[_Call], Any]) -> Handler:
        async def handle(request: web.Request) -> web.Response:
            is_post = request.method == "POST"
            query = await request.text() if is_post else request.rel_url.raw_query_string
            call = _Call(catalog, request, query)
            return await asyncio.wrap_future(_THREADS.submit(answer, route, call))

        return handle

    async def static(request: web.Request) -> web.StreamResponse:
        if (file := files.get(request.match_info["name"])) is None:
            raise web.HTTPNotFound
        return web.FileResponse(file, headers={"Cache-Control": "no-cache"})

    async def shell(_: web.Request) -> web.StreamResponse:
        return web.FileResponse(files["index.html"])

    app = web.Application()
    app.on_cleanup.append(lambda _: asyncio.to_thread(catalog.close))
    guard.install(app)
    for path, route in _READS.items():
        app.router.add_get(guard.API + path, threaded(route))
    app.router.add_post(guard.API + _ACTION, threaded(_act))
    app.router.add_get(guard.API + "/{rest:.*}", threaded(_unknown))
    app.router.add_get("/static/{name}", static)
    app.router.add_get("/{view:.*}", shell)
    return app


def serve(app: web.Application, listener: socket.socket) -> None:
    """Until SIGINT or SIGTERM."""
    web.run_app(app, sock=listener, print=None, access_log=None, shutdown_timeout=0.1)


def _static_files() -> dict[str, Path]:
    shared = (templates.FOLDER / name for name in ("plot.js", "theme.css", "page.css"))
    return {path.name: path for path in (*(_HERE / "static").iterdir(), *shared)} | {
        "plotly.js": templates.plotly_script(),
        "datatables.js": templates.file_in("itables", "html/dt_bundle.js"),
        "datatables.css": templates.file_in("itables", "html/dt_bundle.css"),
    }
