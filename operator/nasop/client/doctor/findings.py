"""What a check looks at, and what it finds."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

from nasop.backends.kubernetes.api import Object
from nasop.client.cluster import Cluster
from nasop.controller.settings import Settings


@dataclass(frozen=True)
class Finding:
    result: Literal["ok", "warning", "failed", "unknown"]
    message: str
    remedy: str = ""


ok, warning = partial(Finding, "ok"), partial(Finding, "warning")
failed, unknown = partial(Finding, "failed"), partial(Finding, "unknown")
NO_OPERATOR = unknown("This depends on the operator's configuration, which was not found.")


@dataclass(frozen=True)
class Operator:
    namespace: str
    name: str
    deployment: Object
    settings: Settings

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


class Subject:
    """A namespace, as the user sees it. Its calls raise ApiError."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.namespace = cluster.namespace
        self.operator: Operator | None = None  # the one that watches it, once that is found

    def get(self, path: str, **query: str) -> Object:
        return self.cluster.call("GET", path, None, **query)

    def items(self, path: str, **query: str) -> list[Object]:
        return self.get(path, **query).get("items") or []

    def may(self, verb: str, resource: str, name: str = "") -> bool:
        """`resource` is written as for kubectl: `pods/log`, or `jobs.batch`."""
        resource, _, part = resource.partition("/")
        resource, _, group = resource.partition(".")
        asked = {"verb": verb, "group": group, "resource": resource, "subresource": part}
        spec = {"resourceAttributes": asked | {"namespace": self.namespace, "name": name}}
        path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
        return bool(self.cluster.call("POST", path, {"spec": spec})["status"]["allowed"])
