"""Experiments share capped GPUs."""

import asyncio
import json

import pytest

from nasop.backends.kubernetes.api import Api
from nasop.controller.sharing.usage import Usage, load_usage, save_usage
from tests.experiments import digits, status_of, until_status
from tests.testbed.operator import create_secret
from tests.testbed.stand_ins import StandIns

GPU = {"resources": {"gpu": 1}}


@pytest.fixture
def neighbour(api, s3, gate):
    with api.new_namespace() as inside, StandIns(inside, gate):
        create_secret(inside, s3)
        yield inside


def holds(kube, **expected):
    def jobs():
        names = [job["metadata"]["labels"]["nasop.dev/experiment"] for job in kube.items("jobs")]
        return {name: names.count(name) for name in {*names, *expected}}

    kube.until(lambda: jobs() == expected, f"Jobs as in {expected}")


def large(name, **spec):
    return digits(name, trials=8, parallel=8, trial=GPU, **spec)


def test_namespaces_share_a_cap_by_weight_and_experiments_by_priority(
    kube, neighbour, start_operator, workers, gate
):
    sharing = {"gpus": 4, "perNamespace": {kube.namespace: {"weight": 3}}}
    watched = {"namespaces": [kube.namespace, neighbour.namespace]}
    operator = start_operator({"watch": watched, "sharing": sharing})
    gate.hold()
    kube.apply(large("early"))
    holds(kube, early=4)
    neighbour.apply(large("guest"))
    holds(neighbour, guest=1)
    holds(kube, early=3)
    kube.apply(digits("urgent", trial=GPU, priority=1))
    holds(kube, early=1, urgent=2)
    status = until_status(kube, "early", lambda s: s["waiting"][0]["trials"] == 7, "its wait")
    assert "may hold 4 GPUs. This experiment's share is 1," in status["waiting"][0]["message"]

    operator.kill()
    operator.start()
    gate.open()
    for where, name in (kube, "urgent"), (kube, "early"), (neighbour, "guest"):
        assert where.wait_for_phase(name, "Succeeded")["trials"]["failed"] == 0


def test_under_a_quota_an_early_large_experiment_gives_way_to_a_later_small_one(
    kube, operator, workers, gate
):
    kube.kubectl("create", "quota", "gpus", "--hard=requests.nvidia.com/gpu=2")
    gate.hold(1)
    kube.apply(large("early"))
    holds(kube, early=2)
    kube.apply(digits("small", trials=1, trial=GPU))
    kube.wait_for_phase("small", "Succeeded")
    holds(kube, early=2)
    [wait] = (
        each for each in status_of(kube, "early")["waiting"] if "ResourceQuota" in each["message"]
    )
    assert wait["reason"] == "QuotaExceeded"
    assert "gpus allows 2 of requests.nvidia.com/gpu" in wait["message"]


@pytest.mark.thorough
def test_the_pods_of_a_run_that_cannot_be_opened_again_still_count(
    kube, s3, start_operator, workers, gate
):
    start_operator({"sharing": {"gpus": 1}})
    gate.hold()
    kube.apply(large("first", priority=1))
    until_status(kube, "first", lambda s: s["trials"]["running"] == 1, "its trial")
    kube.apply(digits("second", trials=1, trial=GPU))
    until_status(kube, "second", lambda s: s["reason"] == "GPUCap", "its wait")

    [role] = kube.items("roles")
    rules = [rule for rule in role["rules"] if rule["resources"] != ["pods"]]
    kube.patch("role", role["metadata"]["name"], {"rules": rules})
    create_secret(kube, s3, "renewed")
    kube.patch("nasx", "first", {"spec": {"storage": {"secretName": "renewed"}}})
    until_status(kube, "first", lambda s: s["reason"] == "BackendError", "the refusal")
    status = until_status(kube, "second", lambda s: s["trials"]["total"] == 1, "its share")
    assert (status["reason"], len(workers.all)) == ("GPUCap", 1)

    kube.patch("role", role["metadata"]["name"], {"rules": role["rules"]})
    kube.kubectl("delete", "nasx", "first")
    gate.open()
    kube.wait_for_phase("second", "Succeeded")


@pytest.mark.thorough
def test_the_months_hours_outlast_the_experiment_that_spent_them_and_the_operator(
    kube, start_operator, workers, gate
):
    operator = start_operator({"sharing": {"eachNamespace": {"gpuHoursPerMonth": 2 / 3600}}})
    gate.hold()
    kube.apply(large("spender"))
    until_status(kube, "spender", lambda s: s["reason"] == "MonthlyCapSpent", "the cap")
    holds(kube)
    kube.kubectl("delete", "nasx", "spender")
    operator.process.terminate()
    operator.process.wait()
    usage = json.loads(kube.get("configmap", "nasop-usage")["data"]["usage.json"])
    assert usage["namespaces"][kube.namespace] >= 2

    operator.start()
    kube.apply(large("next"))
    status = until_status(kube, "next", lambda s: s["reason"] == "MonthlyCapSpent", "the cap")
    assert status["trials"]["total"] == 0


def test_a_deposed_leaders_count_does_not_replace_a_later_one(kube):
    async def kept_of(*counts):
        api, name, kept = await Api.connect(kube.kubeconfig), f"{kube.namespace}/usage", []
        for month, hours in counts:
            await save_usage(api, name, Usage(month=month, namespaces={"team": hours * 3600}))
            kept.append((await load_usage(api, name)).hours("team"))
        await api.close()
        return kept

    kube.kubectl("create", "configmap", "usage")
    counts = ("2026-12", 5), ("2026-12", 4), ("2026-12", 6), ("2027-01", 1), ("2026-12", 7)
    assert asyncio.run(kept_of(*counts)) == [5, 5, 6, 1, 1]
