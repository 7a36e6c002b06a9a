"""An HTTP proxy that stands between a client and a real server, and fails on demand."""

import asyncio
import json
import random
import ssl
import threading
from collections.abc import Coroutine

import aiohttp
from aiohttp import web
from yarl import URL

from tests.testbed.control_plane import ControlPlane
from tests.testbed.processes import free_port

_HOP_BY_HOP = {"connection", "expect", "keep-alive", "transfer-encoding"}


class FaultProxy:
    """Passes requests to `upstream` until told otherwise. Use it in a `with` statement.

    For S3, give clients `url` as their endpoint. For the API server, use `FaultProxy.to_api(api)`
    and give them `api.derive(server=proxy.url)`.
    """

    def __init__(
        self,
        upstream: str,
        *,
        serve: ssl.SSLContext | None = None,
        trust: ssl.SSLContext | None = None,
    ) -> None:
        self._port = free_port()
        self.url = f"{'https' if serve else 'http'}://127.0.0.1:{self._port}"
        self.requests: list[tuple[str, str]] = []  # The method and path of all that arrived.
        self.refused = 0
        self._upstream, self._serve, self._trust = upstream, serve, trust
        self._status, self._share, self._random = 0, 0.0, random.Random(0)
        self._listener: asyncio.Server | None = None

    @classmethod
    def to_api(cls, api: ControlPlane) -> "FaultProxy":
        serve = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        serve.load_cert_chain(api.certificate, api.key)
        return cls(api.server, serve=serve, trust=ssl.create_default_context(cafile=api.authority))

    def heal(self) -> None:
        """Pass every request on."""
        self._call(self._listen(status=0, share=0, seed=0))

    def answer(self, status: int, *, share: float = 1, seed: int = 0) -> None:
        """Answer that share of new requests with `status`, and pass the others on."""
        self._call(self._listen(status, share, seed))

    def go_down(self) -> None:
        """Cut the open connections and refuse new ones."""
        self._call(self._close())

    def __enter__(self) -> "FaultProxy":
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._call(self._start())
        self.heal()
        return self

    def __exit__(self, *_: object) -> None:
        self._call(self._stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _call(self, work: Coroutine) -> None:
        asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _start(self) -> None:
        self._server = web.Server(self._handle, handler_cancellation=True, auto_decompress=False)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=self._trust or True),
            timeout=aiohttp.ClientTimeout(),  # A watch may stay silent for any length of time.
            auto_decompress=False,
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
        )

    async def _stop(self) -> None:
        await self._close()
        await self._server.shutdown(5)
        await self._session.close()

    async def _listen(self, status: int, share: float, seed: int) -> None:
        self._status, self._share, self._random = status, share, random.Random(seed)
        if not self._listener:
            self._listener = await self._loop.create_server(
                self._server, "127.0.0.1", self._port, ssl=self._serve
            )

    async def _close(self) -> None:
        if self._listener:
            self._listener.close()
            self._listener = None
        for connection in self._server.connections:
            if connection.transport:
                connection.transport.abort()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if not self._listener:  # It was still in its TLS handshake when the others were cut.
            request.transport.abort()
            return web.Response(status=502)
        self.requests.append((request.method, request.raw_path))
        if request.headers.get("Expect", "").lower() == "100-continue":
            request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        body = await request.content.read()
        if self._random.random() < self._share:
            self.refused += 1
            return _refusal(self._status)
        # The path and the Host header go on unchanged, because S3 signatures cover them.
        url = URL(self._upstream + request.raw_path, encoded=True)
        options = {"headers": _end_to_end(request.headers), "allow_redirects": False}
        try:
            async with self._session.request(
                request.method, url, data=body or None, **options
            ) as answer:
                response = web.StreamResponse(
                    status=answer.status, headers=_end_to_end(answer.headers)
                )
                await response.prepare(request)
                async for chunk in answer.content.iter_any():
                    await response.write(chunk)
                return response
        except (aiohttp.ClientError, ConnectionError):
            if request.transport:  # The client sees the break that it would see without us.
                request.transport.abort()
            return web.Response(status=502)


def _end_to_end(headers) -> list[tuple[str, str]]:
    return [(name, value) for name, value in headers.items() if name.lower() not in _HOP_BY_HOP]


def _refusal(status: int) -> web.Response:
    """A Kubernetes Status object. S3 clients go by the status code alone."""
    failure = {"apiVersion": "v1", "kind": "Status", "status": "Failure"}
    text = json.dumps(failure | {"code": status, "message": "injected fault"})
    headers = {"Retry-After": "1"} if status == 429 else None
    return web.Response(status=status, text=text, content_type="application/json", headers=headers)
