"""A local port that leads to a Service's pod through the API server, as `kubectl port-forward`.

kr8s's takes 1.35 s of CPU for 100 MiB, against 0.31 s. The official client has one only in its
blocking half, which neither listens on a port nor finds a Service's pod.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import aiohttp

from nasop.backends.kubernetes.api import Api, ApiError, path_of

_PROTOCOL = "v4.channel.k8s.io"
_DATA = b"\0"  # a message's first byte is its channel, and the other is for errors


@asynccontextmanager
async def tunnel(api: Api, namespace: str, service: str, port: int) -> AsyncIterator[int]:
    """Gives the local port. Raises ApiError."""
    forward = _PortForward(api, namespace, service, port)
    async with forward.open():
        pass  # a refusal would otherwise show only as a connection that broke
    relays: set[asyncio.Task[None]] = set()

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        relays.add(task := asyncio.create_task(_relay(forward, reader, writer)))
        task.add_done_callback(relays.discard)

    server = await asyncio.start_server(accept, "127.0.0.1", 0)
    try:
        yield server.sockets[0].getsockname()[1]
    finally:
        server.close()
        for task in relays:
            task.cancel()
        await asyncio.gather(*relays, return_exceptions=True)


class _PortForward:
    def __init__(self, api: Api, namespace: str, service: str, port: int) -> None:
        self._api, self._namespace, self._service, self._port = api, namespace, service, port
        self._end: tuple[str, int] | None = None  # a pod and its port

    @asynccontextmanager
    async def open(self) -> AsyncIterator[aiohttp.ClientWebSocketResponse]:
        where = self._api, self._namespace, self._service, self._port
        self._end = pod, port = self._end or await _find_pod(*where)
        path = f"{path_of('pods', self._namespace, pod)}/portforward"
        try:
            async with self._api.socket(path, _PROTOCOL, ports=port) as socket:
                yield socket
        except ApiError:
            self._end = None  # the pod may have been replaced
            raise


async def _find_pod(api: Api, namespace: str, service: str, port: int) -> tuple[str, int]:
    spec = (await api.call("GET", path_of("services", namespace, service)))["spec"]
    selector = ",".join(f"{key}={value}" for key, value in spec.get("selector", {}).items())
    targets = [each["targetPort"] for each in spec.get("ports", []) if each["port"] == port]
    for pod in await api.list("pods", namespace, labelSelector=selector) if selector else []:
        ports = (each for c in pod["spec"]["containers"] for each in c.get("ports", []))
        named = {each.get("name"): each["containerPort"] for each in ports}
        is_up = pod["status"]["phase"] == "Running" and "deletionTimestamp" not in pod["metadata"]
        if is_up and targets and isinstance(target := named.get(targets[0], targets[0]), int):
            return pod["metadata"]["name"], target
    raise ApiError(503, f"no pod serves port {port} of the Service {namespace}/{service}")


async def _relay(
    forward: _PortForward, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    try:
        with suppress(ApiError):  # the client sees its connection break, and says so
            async with forward.open() as socket:
                flows = _send(reader, socket), _receive(socket, writer)
                tasks = [asyncio.create_task(flow) for flow in flows]
                try:
                    await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                finally:
                    for task in tasks:
                        task.cancel()
                    await asyncio.gather(*tasks, return_exceptions=True)
    finally:
        writer.close()


async def _send(reader: asyncio.StreamReader, socket: aiohttp.ClientWebSocketResponse) -> None:
    while data := await reader.read(1 << 16):
        await socket.send_bytes(_DATA + data)


async def _receive(socket: aiohttp.ClientWebSocketResponse, writer: asyncio.StreamWriter) -> None:
    greeted: set[bytes] = set()  # each channel begins by naming its port
    async for message in socket:
        channel, data = message.data[:1], message.data[1:]
        if channel not in greeted:
            greeted.add(channel)
        elif channel == _DATA:
            writer.write(data)
            await writer.drain()
        else:
            return
