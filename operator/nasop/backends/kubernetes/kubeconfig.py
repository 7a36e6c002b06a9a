"""Finds the cluster and the user by kubectl's rules.

The official client's differ: it takes the last file's current context, where kubectl takes the
first, and it looks for a user's files beside the cluster's.
"""

import base64
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


class KubeconfigError(Exception):
    """The message names the cause and holds no secret."""


class _Section(BaseModel):
    model_config = ConfigDict(
        alias_generator=lambda name: name.replace("_", "-"), validate_by_name=True
    )

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, given: Any) -> Any:
        is_map = isinstance(given, dict)
        return (
            {key: value for key, value in given.items() if value is not None} if is_map else given
        )


class Cluster(_Section):
    server: str = ""
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    insecure_skip_tls_verify: bool = False
    tls_server_name: str = ""
    proxy_url: str = ""
    extensions: list[dict[str, Any]] = []


class Variable(_Section):
    name: str
    value: str = ""


class Plugin(_Section):
    command: str
    api_version: str = Field(alias="apiVersion")
    args: list[str] = []
    env: list[Variable] = []
    install_hint: str = Field("", alias="installHint")
    interactive_mode: str = Field("IfAvailable", alias="interactiveMode")
    provide_cluster_info: bool = Field(False, alias="provideClusterInfo")


class User(_Section):
    token: str = ""
    token_file: str = Field("", alias="tokenFile")
    username: str = ""
    password: str = ""
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    exec: Plugin | None = None
    auth_provider: dict[str, Any] | None = None
    as_user: str = Field("", alias="as")
    as_uid: str = ""
    as_groups: list[str] = []
    as_user_extra: dict[str, list[str]] = {}


class _Context(_Section):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


class _Entry(_Section):
    """An item of any of a file's three lists."""

    name: str = ""
    cluster: Cluster = Field(default_factory=Cluster)
    user: User = Field(default_factory=User)
    context: _Context = Field(default_factory=_Context)


class _File(_Section):
    current_context: str = ""
    clusters: list[_Entry] = []
    users: list[_Entry] = []
    contexts: list[_Entry] = []


@dataclass(frozen=True)
class Target:
    cluster: Cluster
    user: User = field(repr=False)
    namespace: str
    is_inside: bool = False  # whether these are a pod's own


def find_target(kubeconfig: Path | None, context: str | None) -> Target:
    """Raises KubeconfigError."""
    listed = os.environ.get("KUBECONFIG", "")
    names = [str(kubeconfig)] if kubeconfig else (listed or "~/.kube/config").split(os.pathsep)
    # Unlike Path's own methods, these do not raise for a pod's user, who may have no home.
    paths = [Path(os.path.expanduser(name)).absolute() for name in names if name]  # noqa: PTH111
    readable = paths if kubeconfig or listed else filter(os.path.exists, paths)
    files = [file for path in readable if (file := _read(path, may_lack=not kubeconfig))]
    where = ", ".join(map(str, paths))
    name = context or next((file.current_context for file in files if file.current_context), "")
    if not name:
        if not kubeconfig and os.environ.get("KUBERNETES_SERVICE_HOST"):
            return _own_pod()
        raise KubeconfigError(
            f"no current context is set in {where}" if files else f"there is no file {where}"
        )
    # The first file that has a name gives all that goes by it.
    contexts = {each.name: each.context for file in files[::-1] for each in file.contexts}
    clusters = {each.name: each.cluster for file in files[::-1] for each in file.clusters}
    users = {each.name: each.user for file in files[::-1] for each in file.users}
    if not (chosen := contexts.get(name)):
        raise KubeconfigError(f'there is no context "{name}" in {where}')
    if not (cluster := clusters.get(chosen.cluster)) or not cluster.server:
        raise KubeconfigError(f'no server is given for the cluster "{chosen.cluster}" in {where}')
    user = users.get(chosen.user) or User()
    if "://" not in cluster.server:
        authority = cluster.certificate_authority or cluster.certificate_authority_data
        certificate = user.client_certificate or user.client_certificate_data
        has_tls = authority or certificate or cluster.insecure_skip_tls_verify
        cluster.server = f"{'https' if has_tls else 'http'}://{cluster.server}"
    is_encrypted = cluster.server.lower().startswith("https:")  # or else no secret is sent
    return Target(cluster, user if is_encrypted else User(), chosen.namespace or "default")


def content_of(data: str, path: str) -> bytes:
    """Of a certificate or key, which is given in base64, as a file, or not at all."""
    try:
        return base64.b64decode(data) if data or not path else Path(path).read_bytes()
    except ValueError:
        raise KubeconfigError("the data of a certificate or key is not base64") from None
    except OSError as error:
        raise KubeconfigError(f"cannot read {path}: {error.strerror}") from None


def _read(path: Path, may_lack: bool) -> _File | None:
    # The parsers' own messages quote the file, and so its secrets.
    try:
        file = _File.model_validate(yaml.safe_load(path.read_bytes()) or {})
    except OSError as error:
        if may_lack and isinstance(error, FileNotFoundError):
            return None
        raise KubeconfigError(f"cannot read {path}: {error.strerror}") from None
    except (yaml.YAMLError, ValueError) as error:
        if isinstance(error, ValidationError):
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"]))
            cause = f"{place}: {first['msg']}" if place else "it holds no map"
        else:
            mark = getattr(error, "problem_mark", None)
            cause = "it is not YAML" + (f" (line {mark.line + 1})" if mark else "")
        raise KubeconfigError(f"{path} is damaged: {cause}") from None
    for entries in file.clusters, file.users, file.contexts:
        names = [entry.name for entry in entries]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise KubeconfigError(f'{path} has the name "{twice}" twice in one list')
    _anchor_paths(file, path.parent)
    return file


def _anchor_paths(file: _File, folder: Path) -> None:
    def anchored(path: str) -> str:
        return path and str(folder / path)

    for cluster in (entry.cluster for entry in file.clusters):
        cluster.certificate_authority = anchored(cluster.certificate_authority)
    for user in (entry.user for entry in file.users):
        user.token_file = anchored(user.token_file)
        user.client_certificate = anchored(user.client_certificate)
        user.client_key = anchored(user.client_key)
        if user.exec and os.sep in user.exec.command:  # a bare name is looked for on PATH
            user.exec.command = anchored(user.exec.command)


def _own_pod() -> Target:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.getenv("KUBERNETES_SERVICE_PORT", "443")
    cluster = Cluster(
        server=f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}",
        certificate_authority=str(SERVICE_ACCOUNT / "ca.crt"),
    )
    user = User(token_file=str(SERVICE_ACCOUNT / "token"))
    namespace = content_of("", str(SERVICE_ACCOUNT / "namespace")).decode().strip()
    return Target(cluster, user, namespace, is_inside=True)
