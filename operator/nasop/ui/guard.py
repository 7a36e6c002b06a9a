"""Keeps out other sites in the user's browser, and other users of the machine."""

import re

from aiohttp import web
from aiohttp.typedefs import Handler

from nasop.ui.peers import is_another_user

API = "/api"
# Another site cannot send this without a preflight request, which is never granted.
HEADER = "X-Nasop-UI"

# Any port, as an SSH tunnel may end at another.
_LOCAL_HOST = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:[0-9]+)?", re.IGNORECASE)
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; connect-src 'self'; "
    "img-src 'self' data: blob:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_RESPONSE_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def install(app: web.Application) -> None:
    app.middlewares.append(_admit)
    app.on_response_prepare.append(_add_headers)


@web.middleware
async def _admit(request: web.Request, handler: Handler) -> web.StreamResponse:
    host = request.headers.get("Host", "")
    if not _LOCAL_HOST.fullmatch(host):  # a site may point a name of its own at this address
        raise web.HTTPForbidden(text="nasop ui answers only as localhost or 127.0.0.1.")
    if request.path.startswith(f"{API}/"):
        is_ours = (
            HEADER in request.headers
            and request.headers.get("Origin", f"http://{host}") == f"http://{host}"
            and request.headers.get("Sec-Fetch-Site", "same-origin") == "same-origin"
        )
        if not is_ours:
            raise web.HTTPForbidden(text="Only the page of nasop ui may ask for this.")
        if request.transport is None or is_another_user(request.transport):
            raise web.HTTPForbidden(text="This nasop ui belongs to another user of the machine.")
    return await handler(request)


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_RESPONSE_HEADERS)
    response.headers.setdefault("Cache-Control", "no-store")
