"""The endpoint, over loopback, in front of a real run whose two workers never start."""

import asyncio
import json
from types import SimpleNamespace

import pytest
from aiohttp.test_utils import TestClient, TestServer

from nasop.engine.decide import DesiredState
from nasop.engine.reconcile import Run, server
from nasop.engine.runtime import Backend, Waiting
from nasop.protocol import MAX_REPORT_BYTES, StoreAddress, worker_url
from tests.simulation.specs import SCORE, builtin, scores
from tests.simulation.store import MemoryStore

CLAIM = {"instance": "pod"}


def report(**update):
    step = {"sequence": 1, "metrics": {SCORE: 0.5}} | update
    return {"trial": 0, "attempt": 1, "updates": [step]}


class NeverStarting(Backend):
    stop = remove = output = log = None

    def __init__(self):
        super().__init__()
        self._views = {}

    def observe(self):
        return self._views

    async def start(self, order):
        self._views[order.worker] = Waiting(reason="Starting", message="")

    def token(self, worker):
        return f"token-{worker}" if worker in self._views else None

    def checkpoint_dir(self, trial):
        return ""


class Endpoint:
    def __init__(self):
        self.store_fault = None
        self._runner = asyncio.Runner()
        self._runner.run(self._open())

    async def _open(self):
        backend, desired = (
            NeverStarting(),
            DesiredState(spec=builtin(budget={"parallel": 2}), owner="owner"),
        )
        store = MemoryStore(fault=lambda: self.store_fault)
        self.run = Run(store, StoreAddress(url=store.url, run="default/test/1"), backend, desired)
        self._driver = asyncio.create_task(self.run.drive())
        self._client = TestClient(TestServer(server.make_app({"id": self.run}.get)))
        await self._client.start_server()
        while len(backend.observe()) < 2:
            await asyncio.sleep(0.001)

    def post(self, verb, body, worker=0, token="token-0", run="id"):
        """The HTTP status."""
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        headers = {"Authorization": f"Bearer {token}"} if token else {}

        async def post():
            path = f"{worker_url('', run, worker)}/{verb}"
            async with self._client.post(path, data=data, headers=headers) as response:
                return response.status

        return self._runner.run(post())

    def close(self):
        self._runner.run(self._client.close())
        self._runner.close()


@pytest.fixture
def endpoint(monkeypatch):
    monkeypatch.setattr(server, "time", SimpleNamespace(monotonic=lambda: 1.0))
    endpoint = Endpoint()
    yield endpoint
    endpoint.close()


def test_a_worker_claims_and_reports_with_its_token(endpoint):
    assert (endpoint.post("claim", CLAIM), endpoint.post("report", report())) == (200, 200)
    assert endpoint.run.state_store.is_committed
    assert scores(endpoint.run.state_store.state.trials[0]) == [(1, 0.5)]


@pytest.mark.parametrize("token", [None, "token-1", "token-00", "tökén"])
def test_no_other_token_is_taken(endpoint, token):
    assert endpoint.post("claim", CLAIM, token=token) == 401
    assert endpoint.run.state_store.state.trials[0].attempts == 0


def test_a_worker_without_a_token_gets_nothing(endpoint):
    assert endpoint.post("claim", CLAIM, worker=7, token="None") == 401


def test_a_token_is_good_for_its_own_trial_alone(endpoint):
    endpoint.post("claim", CLAIM)
    assert endpoint.post("report", report(), worker=1, token="token-1") == 403
    assert scores(endpoint.run.state_store.state.trials[0]) == []


def test_a_superseded_process_is_told_that_there_is_nothing_to_do(endpoint):
    codes = [endpoint.post("claim", {"instance": name}) for name in ("a", "a", "b", "a")]
    assert codes == [200, 200, 200, 410]


@pytest.mark.parametrize(
    ("verb", "body"),
    [
        ("claim", b"not JSON"),
        ("claim", {"instance": "a" * 129}),
        ("claim", {"instance": "\ud800"}),
        ("claim", {"instance": "b", "age": float("nan")}),
        ("report", report() | {"trial": -1}),
        ("report", report() | {"dataset": "\ud800"}),
        ("report", report(metrics={SCORE: 1, "\ud800": 1})),
        ("report", report(metrics={"a" * 129: 1})),
        ("report", report(metrics=dict.fromkeys(map(str, range(101)), 1))),
        ("report", report(step=2**63)),
        ("report", report(checkpoint="trials/1/checkpoints/001-000001")),
    ],
)
def test_a_malformed_message_is_refused_and_harms_nothing(endpoint, verb, body):
    endpoint.post("claim", CLAIM)
    assert endpoint.post(verb, body) == 400
    assert endpoint.post("report", report()) == 200


def test_an_oversized_report_is_refused(endpoint):
    assert endpoint.post("report", b" " * MAX_REPORT_BYTES + b"{}") == 413


def test_the_rate_limit_is_for_each_worker_and_each_second(endpoint):
    codes = [endpoint.post("claim", CLAIM) for _ in range(server.MAX_REQUESTS_A_SECOND + 1)]
    assert codes == [200] * server.MAX_REQUESTS_A_SECOND + [429]
    assert endpoint.post("claim", {"instance": "other"}, worker=1, token="token-1") == 200
    server.time.monotonic = lambda: 2.0
    assert endpoint.post("claim", CLAIM) == 200


def test_nothing_is_acknowledged_that_is_not_stored(endpoint):
    assert endpoint.post("claim", CLAIM, run="another") == 503
    endpoint.store_fault = "refused"
    assert [endpoint.post("claim", CLAIM) for _ in range(2)] == [503, 503]
    endpoint.store_fault = None
    assert endpoint.post("claim", CLAIM) == 200
