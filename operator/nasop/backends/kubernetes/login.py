"""A user's credentials, fetched again when they expire or the server refuses them.

The official client runs a login plug-in only once, and hides what it prints.
"""

import asyncio
import base64
import json
import math
import os
import time
from contextlib import suppress
from dataclasses import dataclass, field
from subprocess import DEVNULL, PIPE
from typing import Any

from pydantic import AwareDatetime, BaseModel, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel

from nasop.backends.kubernetes.kubeconfig import (
    Cluster,
    KubeconfigError,
    Plugin,
    Target,
    content_of,
)

REREAD_SECONDS = 60  # the kubelet replaces a pod's token long before it expires
_PLUGIN_EXTENSION = "client.authentication.k8s.io/exec"


class LoginError(Exception):
    """The message names the cause and holds no secret."""


@dataclass(frozen=True)
class Credential:
    authorization: str = field(default="", repr=False)  # the header
    certificate: bytes = field(default=b"", repr=False)  # with its key, as PEM
    expires: float = field(default=math.inf, compare=False)


class Login:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._held: Credential | None = None
        self._lock = asyncio.Lock()  # so that a person is asked once

    async def credential(self, refused: Credential | None = None) -> Credential:
        """Raises LoginError and KubeconfigError."""
        async with self._lock:
            if not self._held or self._held is refused or time.time() >= self._held.expires:
                self._held = None
                self._held = await self._fetch()
            return self._held

    async def _fetch(self) -> Credential:
        """In kubectl's order, in which a plug-in is run only if there is nothing else."""
        user = self._target.user
        certificate = content_of(user.client_certificate_data, user.client_certificate)
        if certificate:
            certificate += b"\n" + content_of(user.client_key_data, user.client_key)
        if user.token_file:
            try:
                token = content_of("", user.token_file).decode(errors="replace")
                return Credential(_bearer(token), certificate, time.time() + REREAD_SECONDS)
            except KubeconfigError:
                if not user.token:
                    raise
        if user.token:
            return Credential(_bearer(user.token), certificate)
        if user.username:
            pair = base64.b64encode(f"{user.username}:{user.password}".encode()).decode()
            return Credential(f"Basic {pair}", certificate)
        if user.auth_provider:
            return Credential(await _ask_provider(user.auth_provider), certificate)
        if user.exec and not certificate:
            return await _run_plugin(user.exec, self._target.cluster)
        return Credential("", certificate)


def _bearer(token: str) -> str:
    if not (token := token.strip()).isprintable():
        raise LoginError("the token holds a line break or another control character")
    return token and f"Bearer {token}"


async def _ask_provider(provider: dict[str, Any]) -> str:
    """What came before plug-ins. The official client renews its token, within `provider`."""
    from kubernetes.aio import client, config

    document = {
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "clusters": [{"name": "it", "cluster": {"server": "http://unused"}}],
        "users": [{"name": "it", "user": {"auth-provider": provider}}],
    }
    configuration = client.Configuration()
    try:
        await config.load_kube_config_from_dict(document, "it", configuration)
        return str(configuration.api_key["BearerToken"])
    except Exception as error:  # it raises whatever a damaged entry leads it to
        cause = error if isinstance(error, config.ConfigException) else type(error).__name__
        raise LoginError(f'the auth-provider "{provider.get("name")}" failed: {cause}') from None


class _Status(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)

    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: AwareDatetime | None = None


class _ExecCredential(BaseModel):
    status: _Status


async def _run_plugin(plugin: Plugin, cluster: Cluster) -> Credential:
    """It has our standard error, and our terminal if there is one, to ask what it needs."""
    name = f"the login plug-in {plugin.command}"
    is_interactive = plugin.interactive_mode != "Never" and os.isatty(0)
    if plugin.interactive_mode == "Always" and not is_interactive:
        raise LoginError(f"{name} needs a terminal, and standard input is none")
    spec: dict[str, Any] = {"interactive": is_interactive}
    if plugin.provide_cluster_info:
        spec["cluster"] = _cluster_info(cluster)
    request = {"kind": "ExecCredential", "apiVersion": plugin.api_version, "spec": spec}
    env = os.environ | {each.name: each.value for each in plugin.env}
    env["KUBERNETES_EXEC_INFO"] = json.dumps(request)
    try:
        process = await asyncio.create_subprocess_exec(
            plugin.command,
            *plugin.args,
            env=env,
            stdin=None if is_interactive else DEVNULL,
            stdout=PIPE,
        )
    except OSError as error:
        hint = f"\n{plugin.install_hint}".rstrip()
        raise LoginError(f"{name} cannot be run: {error.strerror}{hint}") from None
    try:
        output, _ = await process.communicate()
    except asyncio.CancelledError:
        with suppress(ProcessLookupError):
            process.kill()
        raise
    if process.returncode:
        raise LoginError(f"{name} failed with exit status {process.returncode}")
    try:
        status = _ExecCredential.model_validate_json(output).status
    except ValidationError:
        raise LoginError(f"{name} printed no ExecCredential") from None
    pair = status.client_certificate_data, status.client_key_data
    certificate = "\n".join(filter(None, pair)).encode() if all(pair) else b""
    if not (status.token or certificate):
        raise LoginError(f"{name} gave neither a token nor a certificate with its key")
    expires = status.expiration_timestamp.timestamp() if status.expiration_timestamp else math.inf
    return Credential(_bearer(status.token or ""), certificate, expires)


def _cluster_info(cluster: Cluster) -> dict[str, Any]:
    named = {"server", "tls_server_name", "insecure_skip_tls_verify", "proxy_url"}
    info = cluster.model_dump(include=named, by_alias=True, exclude_defaults=True)
    if authority := content_of(cluster.certificate_authority_data, cluster.certificate_authority):
        info["certificate-authority-data"] = base64.b64encode(authority).decode()
    extensions = {each.get("name"): each.get("extension") for each in cluster.extensions}
    return info | {"config": extensions.get(_PLUGIN_EXTENSION)}
