"""The operator's configuration file, which the chart writes."""

import json
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from nasop.api.base import Model
from nasop.api.errors import SpecError, validate
from nasop.api.units import QUANTITY

Amounts = dict[str, Annotated[str, Field(pattern=f"^{QUANTITY}$")]]


class Location(Model):
    url: str | None = None
    endpoint: str | None = None
    region: str | None = None
    secret_name: str | None = None


class StorageSettings(Location):
    """The fields of Location are the default store."""

    allowed_endpoints: list[str] = Field(default=[])
    create_bucket: bool = False
    namespace: str | None = None  # the only one that the default store serves
    per_namespace: dict[str, Location] = Field(default={})


class TrialDefaults(Model):
    image: str = "nasop-trial"
    image_pull_policy: str | None = None
    helper_image: str = "nasop"
    helper_pull_policy: str | None = None
    gpu_resource: str = "nvidia.com/gpu"
    pod_template: dict[str, Any] = Field(default={})
    default_requests: Amounts = Field(default={})  # over those in site.py
    default_limits: Amounts = Field(default={})
    platform_user_ids: bool = False


class Caps(Model):
    gpus: int | None = Field(default=None, ge=0)
    gpu_hours_per_month: float | None = Field(default=None, ge=0)


class NamespaceShare(Caps):
    weight: float | None = Field(default=None, gt=0)


class Sharing(Caps):
    """The fields of Caps are for all namespaces together."""

    each_namespace: NamespaceShare = NamespaceShare()
    per_namespace: dict[str, NamespaceShare] = Field(default={})

    def of(self, namespace: str) -> NamespaceShare:
        own = self.per_namespace.get(namespace, NamespaceShare())
        return self.each_namespace.model_copy(update=own.model_dump(exclude_none=True))

    def caps(self, namespace: str) -> bool:
        both = self, self.of(namespace)
        return any((each.gpus, each.gpu_hours_per_month) != (None, None) for each in both)


class Settings(Model):
    name: str = ""  # by which an alert can miss this operator
    namespaces: list[str] = Field(default=[])  # empty is all
    host: str = "0.0.0.0"
    port: int = 8080
    url: str  # at which trial pods reach the operator
    storage: StorageSettings = StorageSettings()
    trial: TrialDefaults = TrialDefaults()
    sharing: Sharing = Sharing()
    # Both are objects in the operator's own namespace, as NAMESPACE/NAME.
    usage_map: str | None = None  # a ConfigMap with the month's GPU hours, if those are capped
    lease: str | None = None  # if there are several replicas
    webhook_hosts: list[str] = Field(default=[])


def load_settings(path: Path) -> Settings:
    try:
        document = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise SpecError(str(path), str(error)) from None
    return validate(Settings, document, "config")
