"""A replica that does not lead passes workers' requests on, as the Service reaches either."""

import aiohttp
from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from nasop.controller.election import Election

_TIMEOUT = aiohttp.ClientTimeout(total=30, sock_connect=1)
_PASSED_HEADERS = ("Authorization", "Content-Type", "Retry-After")


def forwarding(session: aiohttp.ClientSession, election: Election) -> Middleware:
    @web.middleware
    async def forward(request: web.Request, handler: Handler) -> web.StreamResponse:
        if election.leads or request.method != "POST":
            return await handler(request)
        if (url := election.leader) is None or "Via" in request.headers:
            raise web.HTTPServiceUnavailable(text="no replica leads yet")
        headers = {k: request.headers[k] for k in _PASSED_HEADERS if k in request.headers}
        try:
            async with session.post(
                url + request.raw_path,
                data=await request.read(),
                headers=headers | {"Via": "1.1 nasop"},
                timeout=_TIMEOUT,
                allow_redirects=False,
            ) as answer:
                headers = {k: answer.headers[k] for k in _PASSED_HEADERS if k in answer.headers}
                return web.Response(status=answer.status, body=await answer.read(), headers=headers)
        except (aiohttp.ClientError, TimeoutError):
            raise web.HTTPServiceUnavailable(text="the leader does not answer") from None

    return forward
