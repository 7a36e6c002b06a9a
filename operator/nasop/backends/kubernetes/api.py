"""The one place that uses the Kubernetes client. Objects stay plain JSON.

The client's models are slow to build, and refuse fields that are newer than they are.
kr8s 0.20 stalls once 100 streams are open, and each running program's log is one. It also takes
9 ms of CPU a request with eight in flight, against 2.4 ms.
"""

import json
import os
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any

import aiohttp
from kubernetes.aio import client, config

from nasop.api.base import GROUP, PLURAL, VERSION
from nasop.engine.runtime import BackendError

Object = dict[str, Any]

_GROUPS = {
    "jobs": "apis/batch/v1",
    "leases": "apis/coordination.k8s.io/v1",
    PLURAL: f"apis/{GROUP}/{VERSION}",
}
_TIMEOUT = aiohttp.ClientTimeout(total=20, sock_connect=5)
_STREAM_TIMEOUT = aiohttp.ClientTimeout(sock_connect=5, sock_read=120)
_PATIENT_TIMEOUT = aiohttp.ClientTimeout(sock_connect=5)
_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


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
    def __init__(self, configuration: Any, namespace: str, is_inside: bool = False) -> None:
        configuration.connection_pool_maxsize = 0  # no limit: each program's log holds one
        self.configuration = configuration
        self.namespace = namespace  # the context's, or the pod's own
        self.is_inside = is_inside  # whether this process runs in the cluster
        self._client = client.ApiClient(configuration)

    @classmethod
    async def connect(cls, kubeconfig: Path | None = None, context: str | None = None) -> "Api":
        """Finds the cluster as kubectl does. Raises ApiError."""
        configuration = client.Configuration()
        file = str(kubeconfig or os.environ.get("KUBECONFIG") or "") or None
        try:
            if not (file or context) and "KUBERNETES_SERVICE_HOST" in os.environ:
                config.load_incluster_config(client_configuration=configuration)
                return cls(configuration, _OWN_NAMESPACE.read_text().strip(), is_inside=True)
            loader = await config.load_kube_config(
                file, context, client_configuration=configuration, persist_config=False
            )
        except Exception as error:  # the loader raises whatever a damaged file leads it to
            cause = error if isinstance(error, config.ConfigException) else "it is empty or damaged"
            raise ApiError(0, f"no usable kubeconfig: {cause}") from None
        return cls(configuration, loader.current_context["context"].get("namespace", "default"))

    async def close(self) -> None:
        await self._client.close()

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
        """For after some other call, which opens the session."""
        _, url, headers, _, _ = await self._client.param_serialize(
            "GET", path, query_params=list(query.items()), auth_settings=["BearerToken"]
        )
        rest, name = self._client.rest_client, self.configuration.tls_server_name
        options = {"headers": headers, "proxy": rest.proxy, "server_hostname": name}
        with _unreachable_as_error():
            try:
                async with rest.pool_manager.ws_connect(url, protocols=[protocol], **options) as ws:
                    yield ws
            except aiohttp.WSServerHandshakeError as error:
                raise ApiError(error.status, f"{path} was refused ({error.status})") from None

    @asynccontextmanager
    async def _request(
        self, method: str, path: str, body: Any, query: Object, timeout: aiohttp.ClientTimeout
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        kind = "json"
        if method == "PATCH":
            kind = "json-patch+json" if isinstance(body, list) else "merge-patch+json"
        _, url, headers, _, _ = await self._client.param_serialize(
            method,
            path,
            query_params=list(query.items()),
            header_params={"Content-Type": f"application/{kind}"},
            auth_settings=["BearerToken"],
        )
        with _unreachable_as_error():
            answer = await self._client.call_api(
                method, url, headers, body, _request_timeout=timeout
            )
            async with answer.response as response:
                if response.status >= 300:
                    raise ApiError(response.status, _message(response, await response.read()))
                yield response


@contextmanager
def _unreachable_as_error() -> Iterator[None]:
    try:
        yield
    except (aiohttp.ClientError, OSError, json.JSONDecodeError) as error:
        raise ApiError(0, f"no answer ({str(error) or type(error).__name__})") from error


def _message(response: aiohttp.ClientResponse, body: bytes) -> str:
    try:
        return str(json.loads(body)["message"])
    except (ValueError, KeyError, TypeError):
        return f"{response.status} {response.reason}"
