"""The operator, S3 and the API server fail. Every trial still gets exactly one result."""

import asyncio
import random
import time

import pytest

from tests.experiments import digits, nasop, status_of, stored_trials, until_status
from tests.testbed.faults import FaultProxy


def assert_complete(kube, s3, name, trials):
    status = kube.wait_for_phase(name, "Succeeded")
    stored = stored_trials(s3, kube.namespace, name)
    assert [trial["state"] for trial in stored] == ["Succeeded"] * trials
    assert all(trial["metrics"]["val_accuracy"] == trial["seed"] / 2**31 for trial in stored)
    assert status["trials"]["succeeded"] == status["trials"]["total"] == trials
    kube.until(lambda: not kube.items("jobs"), "the last Jobs to go")
    return stored


async def briefly(worker):
    await asyncio.sleep(random.Random(worker.trial).uniform(0, 0.2))


def test_an_operator_killed_again_and_again_starts_no_trial_twice(kube, s3, operator, workers):
    workers.train, chance = briefly, random.Random(0)
    kube.apply(digits("killed", trials=30, parallel=5))
    for jobs in 1, 10, 20:
        workers.wait_for(jobs)
        time.sleep(chance.uniform(0, 0.05))
        operator.kill()
        operator.start()

    stored = assert_complete(kube, s3, "killed", 30)
    assert {trial["attempts"] for trial in stored} == {1}
    assert sorted(worker.trial for worker in workers.all) == list(range(30))


def test_two_operators_at_once_agree(kube, s3, start_operator, workers):
    operators = [start_operator(), start_operator()]
    workers.train = briefly
    kube.apply(digits("twins", trials=16, parallel=4))

    assert_complete(kube, s3, "twins", 16)
    assert all("twins: Started" in operator.log() for operator in operators)
    assert all(operator.process.poll() is None for operator in operators)


@pytest.mark.parametrize("server", ["S3", "API server"])
def test_a_server_that_is_down_and_then_flaky_costs_no_trial(
    api, kube, s3, start_operator, workers, gate, outage, server
):
    with FaultProxy(s3.endpoint) if server == "S3" else FaultProxy.to_api(api) as proxy:
        operator = start_operator(**{"endpoint" if server == "S3" else "api_server": proxy.url})
        gate.hold(3)
        kube.apply(digits("outage", trials=12, parallel=3))
        until_status(kube, "outage", lambda s: s["trials"]["total"] == 6, "trials to be held")

        proxy.go_down()
        back = time.monotonic() + outage
        gate.open()
        if server == "S3":
            status = until_status(kube, "outage", lambda s: s["reason"] == "StoreUnavailable", "it")
            assert (
                status["conditions"][0] | {"type": "Progressing", "status": "False"}
                == status["conditions"][0]
            )
        else:
            kube.until(lambda: "no status written" in operator.log(), "the operator to notice")
        time.sleep(max(0, back - time.monotonic()))
        for code in 429, 500, 503:
            refused = proxy.refused
            proxy.answer(code, share=0.4, seed=code)
            kube.until(
                lambda: proxy.refused > refused + 4 or not kube.items("jobs"),  # noqa: B023
                f"some requests to get {code}",
            )
        proxy.heal()

        stored = assert_complete(kube, s3, "outage", 12)
        assert {trial["attempts"] for trial in stored} == {1}
        assert operator.process.poll() is None


def test_stop_works_while_the_store_is_down_even_for_a_new_operator(
    kube, s3, start_operator, workers, gate
):
    where = ("--kubeconfig", kube.kubeconfig, "--namespace", kube.namespace)
    with FaultProxy(s3.endpoint) as proxy:
        operator = start_operator(endpoint=proxy.url)
        gate.hold(1)
        kube.apply(digits("dark", trials=3))
        until_status(kube, "dark", lambda s: s["trials"]["running"] == 2 and s["best"], "a result")
        proxy.go_down()
        operator.kill()
        operator.start()

        nasop("stop", "dark", *where)
        assert kube.wait_for_phase("dark", "Stopped")["best"]["number"] == 0
        assert not kube.items("jobs")

        proxy.heal()
        gate.open()
        nasop("resume", "dark", *where)
        assert_complete(kube, s3, "dark", 3)


def test_what_happens_while_the_watches_are_cut_is_made_up_for(
    api, kube, s3, start_operator, workers, gate
):
    with FaultProxy.to_api(api) as proxy:
        start_operator(api_server=proxy.url)
        gate.hold()
        kube.apply(digits("blind"))
        until_status(kube, "blind", lambda s: s["trials"]["running"] == 2, "two trials to run")

        proxy.go_down()
        kube.kubectl("delete", "jobs", "--all")
        kube.until(lambda: all(worker.deleted for worker in workers.all), "the stand-ins to end")
        gate.open()
        proxy.heal()

        stored = assert_complete(kube, s3, "blind", 2)
        assert [trial["attempts"] for trial in stored] == [2, 2]


@pytest.mark.thorough
def test_an_idle_operator_writes_nothing(api, kube, s3, start_operator, workers, gate):
    with FaultProxy.to_api(api) as to_api, FaultProxy(s3.endpoint) as to_s3:
        start_operator(api_server=to_api.url, endpoint=to_s3.url)
        gate.hold()
        kube.apply(digits("idle"))
        until_status(kube, "idle", lambda s: s["trials"]["running"] == 2, "two trials to run")

        def after_reading_the_stop_files_thrice():
            reads = len(to_s3.requests)
            kube.until(lambda: len(to_s3.requests) >= reads + 6, "three looks at the stop files")
            return [r for r in to_api.requests + to_s3.requests if r[0] not in ("GET", "HEAD")]

        assert after_reading_the_stop_files_thrice() == after_reading_the_stop_files_thrice()
        assert status_of(kube, "idle")["phase"] == "Running"


@pytest.mark.thorough
def test_the_watches_log_in_again_after_a_refusal(api, kube, s3, start_operator, workers):
    with FaultProxy.to_api(api) as proxy:
        operator = start_operator(api_server=proxy.url)
        kube.until(lambda: sum("watch=true" in path for _, path in proxy.requests) >= 3, "watches")
        proxy.go_down()
        proxy.answer(401)
        kube.until(lambda: proxy.refused > 3, "a second round of refusals")
        before = len(proxy.requests)
        proxy.heal()
        kube.until(
            lambda: any("watch=true" in p for _, p in proxy.requests[before:]), "new watches"
        )
        kube.apply(digits("again"))
        assert_complete(kube, s3, "again", 2)
        assert operator.process.poll() is None
