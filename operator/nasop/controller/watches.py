"""kopf's part: it watches experiments, Jobs and pods. Its handlers only pass the news on."""

import asyncio
import itertools
from collections.abc import Iterator
from typing import Any, cast

import kopf

from nasop.api.base import GROUP, PLURAL, VERSION
from nasop.backends.kubernetes.api import Api
from nasop.backends.kubernetes.job import RUN_LABEL
from nasop.controller.manager import ExperimentManager


async def watch(api: Api, manager: ExperimentManager, namespaces: list[str]) -> None:
    """Returns on SIGTERM or SIGINT."""
    registry = kopf.OperatorRegistry()

    pauses = itertools.chain([0], itertools.repeat(1))  # kopf asks again at once after each 401

    @kopf.on.login(registry=registry, backoff=3)
    async def log_in(**_: Any) -> kopf.AiohttpSession:
        await asyncio.sleep(next(pauses))
        return kopf.AiohttpSession(server=api.server, aiohttp_session=await api.new_session())

    @kopf.on.event(GROUP, VERSION, PLURAL, registry=registry)
    async def on_experiment(event: kopf.RawEvent, **_: Any) -> None:
        manager.notice_experiment(dict(event["object"]), event["type"] == "DELETED")

    @kopf.on.event("batch", "v1", "jobs", registry=registry)
    @kopf.on.event("", "v1", "pods", registry=registry)
    async def on_workload(event: kopf.RawEvent, resource: kopf.Resource, **_: Any) -> None:
        manager.notice_workload(resource.plural, dict(event["object"]), event["type"] == "DELETED")

    await kopf.operator(
        registry=registry,
        settings=_settings(),
        identity=cast(Any, "nasop"),  # its default asks for a user name, which a pod may lack
        standalone=True,  # the journal keeps two operators apart; peering would not
        clusterwide=not namespaces,
        namespaces=namespaces,
    )


def _settings() -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.scanning.disabled = True  # it would need to list CRDs and namespaces
    settings.posting.enabled = False
    settings.persistence.diffbase_storage = _NoDiffs()
    settings.persistence.progress_storage = kopf.MultiProgressStorage([])
    settings.watching.label_selectors["batch", "v1", "jobs"] = RUN_LABEL
    settings.watching.label_selectors["", "v1", "pods"] = RUN_LABEL
    # Without these, a watch can stall for ever.
    settings.watching.server_timeout = 300
    settings.watching.client_timeout = 310
    settings.watching.connect_timeout = 30
    settings.networking.error_backoffs = _Forever()
    return settings


class _NoDiffs(kopf.AnnotationsDiffBaseStorage):
    """kopf copies each object to diff it, though no handler asks: a fifth of the operator's CPU."""

    def fetch(self, *, body: kopf.Body) -> None:
        return None

    def build(self, *, body: kopf.Body, extra_fields: Any = None) -> kopf.BodyEssence:
        return {}


class _Forever:
    """kopf exits when it runs out of delays. Trials need the operator most during an outage."""

    def __iter__(self) -> Iterator[float]:
        return itertools.chain([0.5, 1, 2], itertools.repeat(3))
