"""The operator's process: its HTTP server, and the order in which it starts."""

import asyncio
import gc
import logging
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from pathlib import Path

from aiohttp import ClientSession, TCPConnector, web
from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.exposition import choose_encoder
from yarl import URL

from nasop.api.base import GROUP
from nasop.backends.kubernetes.api import Api, ApiError
from nasop.controller.election import Election
from nasop.controller.manager import RESYNC_EVERY, ExperimentManager
from nasop.controller.metrics import ExperimentCollector
from nasop.controller.settings import Settings
from nasop.controller.standby import forwarding
from nasop.controller.watches import watch
from nasop.engine.reconcile import make_app

# Made as they are needed. So many that one tenant's hanging store leaves enough for the others.
STORE_THREADS = 256

log = logging.getLogger(__name__)


async def operate(settings: Settings, kubeconfig: Path | None, context: str | None) -> None:
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(STORE_THREADS, "store"))
    # Events and requests make few cycles, and each search for them goes through every run's state.
    gc.freeze()
    gc.set_threshold(50_000)
    api = await Api.connect(kubeconfig, context)
    manager, ready = ExperimentManager(api, settings), asyncio.Event()
    app, election = _make_app(settings.name, manager, ready), _election(api, settings)
    async with AsyncExitStack() as stack:
        stack.push_async_callback(api.close)
        if election:
            stack.push_async_callback(election.resign)
            session = await stack.enter_async_context(
                ClientSession(connector=TCPConnector(limit=0))
            )
            app.middlewares.append(forwarding(session, election))
        stack.push_async_callback(manager.close)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=2)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, settings.host, settings.port, backlog=1024).start()
        if election and not await _stand_by(election, ready):
            return
        await _lead(api, manager, settings, election, ready)


def _election(api: Api, settings: Settings) -> Election | None:
    host = os.environ.get("NASOP_POD_IP") or settings.host
    address = URL.build(scheme="http", host=host, port=settings.port)
    return Election(api, settings.lease, str(address)) if settings.lease else None


async def _stand_by(election: Election, ready: asyncio.Event) -> bool:
    """False if it is told to end first. It is ready, or a rollout would never complete."""
    ready.set()
    log.info("Standing by.")
    winning, loop = asyncio.create_task(election.win()), asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGTERM, winning.cancel)
    await asyncio.wait([winning])
    loop.remove_signal_handler(signal.SIGTERM)
    return not winning.cancelled()


async def _lead(
    api: Api,
    manager: ExperimentManager,
    settings: Settings,
    election: Election | None,
    ready: asyncio.Event,
) -> None:
    """Until SIGTERM, or until another replica has taken over. The process then ends."""

    async def work() -> None:
        await _await_crd(api, manager)
        ready.set()
        log.info("Watching %s.", ", ".join(settings.namespaces) or "all namespaces")
        background = asyncio.create_task(manager.keep_up())
        try:
            await watch(api, manager, settings.namespaces)
        finally:
            background.cancel()

    leading = [election.hold(), election.until_displaced(manager.conflicts)] if election else []
    tasks = [asyncio.create_task(job) for job in (work(), *leading)]
    done, others = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    for task in others:
        task.cancel()
    await asyncio.gather(*others, return_exceptions=True)
    done.pop().result()


async def _await_crd(api: Api, manager: ExperimentManager) -> None:
    """Helm creates the CRD along with us, and kopf looks for it only once."""
    while True:
        try:
            if any(group["name"] == GROUP for group in (await api.call("GET", "/apis"))["groups"]):
                return await manager.resync()
            log.warning("Waiting for the NASExperiment CRD to be installed.")
        except ApiError as error:
            log.warning("Cannot list the experiments: %s", error)
        await asyncio.sleep(2)


def _make_app(name: str, manager: ExperimentManager, ready: asyncio.Event) -> web.Application:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(ExperimentCollector(name, manager.experiments.values))

    async def metrics(request: web.Request) -> web.Response:
        encode, content_type = choose_encoder(request.headers.get("Accept", ""))
        return web.Response(body=encode(registry), headers={"Content-Type": content_type})

    async def healthz(_: web.Request) -> web.Response:
        if time.monotonic() > manager.last_round + 10 * RESYNC_EVERY:
            raise web.HTTPServiceUnavailable(text="the experiments are no longer being listed")
        return web.Response(text="ok")

    async def readyz(_: web.Request) -> web.Response:
        # It stays ready through an outage, or workers could no longer report.
        if not ready.is_set():
            raise web.HTTPServiceUnavailable(text="the experiments have not been listed yet")
        return web.Response(text="ok")

    app = make_app(manager.find_run)
    app.add_routes(
        [web.get("/metrics", metrics), web.get("/healthz", healthz), web.get("/readyz", readyz)]
    )
    return app
