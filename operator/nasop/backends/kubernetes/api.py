"""The one place that calls the Kubernetes API. Objects stay plain JSON.

The official client's models are slow to build, and refuse fields that are newer than they are.
kr8s 0.20 stalls once 100 streams are open, and each running program's log is one. It also takes
9 ms of CPU a request with eight in flight, against 2.4 ms.
"""

import json
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any, TypeVar

import aiohttp

from nasop.api.base import GROUP, PLURAL, VERSION
from nasop.backends.kubernetes.kubeconfig import KubeconfigError, Target, find_target
from nasop.backends.kubernetes.login import Credential, Login, LoginError
from nasop.backends.kubernetes.transport import open_session
from nasop.engine.runtime import BackendError

Object = dict[str, Any]
T = TypeVar("T")

_GROUPS = {
    "jobs": "apis/batch/v1",
    "leases": "apis/coordination.k8s.io/v1",
    PLURAL: f"apis/{GROUP}/{VERSION}",
}
_TIMEOUT = aiohttp.ClientTimeout(total=20, sock_connect=5)
_STREAM_TIMEOUT = aiohttp.ClientTimeout(sock_connect=5, sock_read=120)
_PATIENT_TIMEOUT = aiohttp.ClientTimeout(sock_connect=5)


class ApiError(BackendError):
    """`status` is 0 if there was no answer."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"Kubernetes API: {message}")
        self.status = status
        self.message = message


def path_of(plural: str, namespace: str | None, name: str | None = None) -> str:
    scope = f"/namespaces/{namespace}" if namespace else ""
    return f"/{_GROUPS.get(plural, 'api/v1')}{scope}/{plural}" + (f"/{name}" if name else "")


class Api:
    def __init__(self, target: Target) -> None:
        self.server = target.cluster.server.rstrip("/")
        self.namespace = target.namespace  # the context's, or the pod's own
        self.is_inside = target.is_inside  # whether this process runs in the cluster
        self._target, self._login = target, Login(target)
        # By client certificate, as a connection keeps the one that it was made with.
        self._sessions: dict[bytes, aiohttp.ClientSession] = {}
        self._lent: Credential | None = None

    @classmethod
    async def connect(cls, kubeconfig: Path | None = None, context: str | None = None) -> "Api":
        """Finds the cluster and logs in as kubectl does. Raises ApiError."""
        with _as_api_error():
            api = cls(find_target(kubeconfig, context))
            api._session(await api._login.credential())
        return api

    async def close(self) -> None:
        for session in self._sessions.values():
            await session.close()

    async def new_session(self) -> aiohttp.ClientSession:
        """For another library, which closes it, and asks for the next when it is refused."""
        with _as_api_error():
            self._lent = await self._login.credential(refused=self._lent)
            session = open_session(self._target, self._lent.certificate)
        session.headers.update(_headers(self._lent))
        return session

    async def call(self, method: str, path: str, body: Any = None, **query: Any) -> Object:
        """A PATCH with a list is a JSON patch, and with a map a merge patch."""
        async with self._request(method, path, body, query, _TIMEOUT) as response:
            answer: Object = json.loads(await response.read())
            return answer

    async def list(self, plural: str, namespace: str | None, **query: Any) -> list[Object]:
        return (await self.call("GET", path_of(plural, namespace), **query)).get("items") or []

    async def delete(self, plural: str, namespace: str, name: str) -> None:
        """Its children go too. That it is gone already is no error."""
        try:
            path = path_of(plural, namespace, name)
            await self.call("DELETE", path, propagationPolicy="Background")
        except ApiError as error:
            if error.status != 404:
                raise

    @asynccontextmanager
    async def stream(
        self, path: str, is_patient: bool = False, **query: Any
    ) -> AsyncIterator[AsyncIterator[bytes]]:
        """Unless it `is_patient`, a long silence is an error."""
        timeout = _PATIENT_TIMEOUT if is_patient else _STREAM_TIMEOUT
        async with self._request("GET", path, None, query, timeout) as response:
            yield response.content.iter_chunked(1 << 16)

    @asynccontextmanager
    async def socket(
        self, path: str, protocol: str, **query: Any
    ) -> AsyncIterator[aiohttp.ClientWebSocketResponse]:
        async def connect(
            session: aiohttp.ClientSession, headers: dict[str, str]
        ) -> aiohttp.ClientWebSocketResponse:
            try:
                return await session.ws_connect(
                    self.server + path, params=_params(query), protocols=[protocol], headers=headers
                )
            except aiohttp.WSServerHandshakeError as error:
                raise ApiError(error.status, f"{path} was refused ({error.status})") from None

        with _as_api_error():
            async with await self._logged_in(connect) as socket:
                yield socket

    @asynccontextmanager
    async def _request(
        self, method: str, path: str, body: Any, query: Object, timeout: aiohttp.ClientTimeout
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        kind = "json"
        if method == "PATCH":
            kind = "json-patch+json" if isinstance(body, list) else "merge-patch+json"

        async def send(
            session: aiohttp.ClientSession, headers: dict[str, str]
        ) -> aiohttp.ClientResponse:
            response = await session.request(
                method,
                self.server + path,
                params=_params(query),
                headers=headers | {"Content-Type": f"application/{kind}"},
                data=None if body is None else json.dumps(body),
                timeout=timeout,
            )
            if response.status >= 300:
                async with response:
                    raise ApiError(response.status, _message(response, await response.read()))
            return response

        with _as_api_error():
            async with await self._logged_in(send) as response:
                yield response

    async def _logged_in(
        self, send: Callable[[aiohttp.ClientSession, dict[str, str]], Awaitable[T]]
    ) -> T:
        """A request that got 401 was not carried out, so it is safe to send it again."""
        first = await self._login.credential()
        try:
            return await send(self._session(first), _headers(first))
        except ApiError as error:
            if error.status != 401 or (second := await self._login.credential(first)) == first:
                raise
        return await send(self._session(second), _headers(second))

    def _session(self, credential: Credential) -> aiohttp.ClientSession:
        if (certificate := credential.certificate) not in self._sessions:
            self._sessions[certificate] = open_session(self._target, certificate)
        return self._sessions[certificate]


def _headers(credential: Credential) -> dict[str, str]:
    return {"Authorization": credential.authorization} if credential.authorization else {}


def _params(query: Object) -> dict[str, str]:
    return {
        key: str(value).lower() if isinstance(value, bool) else str(value)
        for key, value in query.items()
    }


@contextmanager
def _as_api_error() -> Iterator[None]:
    try:
        yield
    except KubeconfigError as error:
        raise ApiError(0, f"no usable kubeconfig: {error}") from None
    except LoginError as error:
        raise ApiError(0, f"cannot log in: {error}") from None
    except aiohttp.ClientHttpProxyError as error:  # its own message shows the proxy's password
        raise ApiError(0, f"the proxy refused ({error.status} {error.message})") from None
    except (aiohttp.ClientError, OSError, json.JSONDecodeError) as error:
        raise ApiError(0, f"no answer ({str(error) or type(error).__name__})") from error


def _message(response: aiohttp.ClientResponse, body: bytes) -> str:
    try:
        return str(json.loads(body)["message"])
    except (ValueError, KeyError, TypeError):
        return f"{response.status} {response.reason}"
