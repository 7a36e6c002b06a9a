"""Of two replicas one leads, and the other takes over."""

import signal

import pytest

from tests.experiments import Journal, digits, open_bucket, until_status
from tests.testbed.faults import FaultProxy
from tests.testbed.processes import free_port

TWO = {"operator": {"replicas": 2}}


@pytest.mark.parametrize(
    "how", [signal.SIGKILL, pytest.param(signal.SIGSTOP, marks=pytest.mark.thorough)]
)
def test_the_standby_passes_reports_on_and_takes_over_with_one_result_a_trial(
    kube, s3, start_operator, workers, gate, how
):
    # Workers reach the standby, as they may through the Service.
    port = free_port()
    leader = start_operator(TWO, url=f"http://127.0.0.1:{port}")
    kube.until(lambda: "Watching" in leader.log(), "the first to lead")
    standby = start_operator(TWO, port=port)
    gate.hold(2)
    kube.apply(digits("shared", trials=6))
    until_status(
        kube, "shared", lambda s: s["trials"]["succeeded"] == s["trials"]["running"] == 2, "half"
    )
    assert "Watching" not in standby.log()
    assert ['"shared"' in each.get("/metrics") for each in (leader, standby)] == [True, False]

    leader.process.send_signal(how)
    gate.open()
    assert kube.wait_for_phase("shared", "Succeeded")["trials"]["succeeded"] == 6
    journal = Journal(s3, kube.namespace, "shared")
    for kind in "AttemptStarted", "TrialEnded":
        assert sorted(event["trial"] for event in journal.events(kind)) == list(range(6))
    if how == signal.SIGSTOP:
        leader.process.send_signal(signal.SIGCONT)
        assert leader.process.wait(60) == 0


@pytest.mark.thorough
def test_a_leader_that_is_told_to_end_gives_up_the_lease(kube, start_operator):
    leader = start_operator(TWO)
    kube.until(lambda: "Watching" in leader.log(), "it to lead")
    leader.process.terminate()
    leader.process.wait(60)
    assert not kube.get("lease", "nasop")["spec"].get("holderIdentity")


@pytest.mark.thorough
def test_a_leader_that_is_cut_off_from_the_api_server_ends_once_it_meets_its_successor(
    api, kube, s3, start_operator, workers, gate
):
    port = free_port()
    with FaultProxy.to_api(api) as proxy:
        leader = start_operator(TWO, url=f"http://127.0.0.1:{port}", api_server=proxy.url)
        kube.until(lambda: "Watching" in leader.log(), "the first to lead")
        standby = start_operator(TWO, port=port)
        gate.hold()
        kube.apply(digits("parted", trials=4))
        until_status(kube, "parted", lambda s: s["trials"]["running"] == 2, "two trials")

        proxy.go_down()
        kube.until(lambda: "Watching" in standby.log(), "the second to lead")
        gate.hold(2)
        until_status(kube, "parted", lambda s: s["trials"]["succeeded"] == 2, "their results")
        assert leader.process.poll() is None
        open_bucket(s3).put(".env.json", b'{"stop": true}')  # which both have to record
        assert leader.process.wait(40) == 0

    open_bucket(s3).delete([".env.json"])
    gate.open()
    assert kube.wait_for_phase("parted", "Succeeded")["trials"]["succeeded"] == 4
