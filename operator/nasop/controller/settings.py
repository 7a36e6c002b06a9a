"""The operator's configuration file, which the chart writes."""

import json
from pathlib import Path
from typing import Any

from pydantic import Field

from nasop.api.base import Model
from nasop.api.errors import SpecError, validate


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


class Settings(Model):
    name: str = ""  # by which an alert can miss this operator
    namespaces: list[str] = Field(default=[])  # empty is all
    host: str = "0.0.0.0"
    port: int = 8080
    url: str  # at which trial pods reach the operator
    storage: StorageSettings = StorageSettings()
    trial: TrialDefaults = TrialDefaults()
    webhook_hosts: list[str] = Field(default=[])


def load_settings(path: Path) -> Settings:
    try:
        document = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise SpecError(str(path), str(error)) from None
    return validate(Settings, document, "config")
