"""Pod states that a one-node cluster cannot be made to show. The others are tested on one."""

import pytest

from nasop.backends.kubernetes.pods import timestamp
from nasop.backends.kubernetes.workload import Workload
from nasop.engine.runtime import Exited, Running

START, END = "2026-01-01T00:00:00Z", "2026-01-01T00:10:00Z"
NOW = timestamp(END)
SPEC = {"containers": [{"name": "trial"}]}
RUNNING = {"running": {"startedAt": START}}


def ended(code, reason="Error"):
    return {
        "terminated": {"startedAt": START, "finishedAt": END, "exitCode": code, "reason": reason}
    }


def pod(state=None, uid="p", created=START, deleted=None, **status):
    metadata = {"uid": uid, "creationTimestamp": created, "deletionTimestamp": deleted}
    containers = [{"name": "trial", "state": state}] if state else []
    return {
        "metadata": metadata,
        "spec": SPEC,
        "status": {"containerStatuses": containers, **status},
    }


def ranked(index, state=None, **status):
    made = pod(state, uid=f"rank-{index}", **status)
    made["metadata"]["annotations"] = {"batch.kubernetes.io/job-completion-index": str(index)}
    return made


def workload(*pods, **job):
    made = Workload()
    made.put("jobs", {"metadata": {"uid": "j"}, "spec": {"template": {"spec": SPEC}, **job}})
    for each in pods:
        made.put("pods", each)
    return made


SHUTDOWN = [{"type": "DisruptionTarget", "status": "True", "reason": "TerminationByKubelet"}]


@pytest.mark.parametrize(
    ("found", "how"),
    [
        (pod(ended(0), phase="Failed", conditions=SHUTDOWN), "disrupted"),
        (pod(phase="Failed", reason="UnexpectedAdmissionError", message="no GPU"), "disrupted"),
        (pod(ended(137, "ContainerStatusUnknown"), phase="Failed"), "disrupted"),
        (pod(ended(143), phase="Failed", reason="DeadlineExceeded"), "disrupted"),
        (pod(ended(137), phase="Failed", reason="Evicted", message="ephemeral storage"), "killed"),
        (pod(ended(0, "OOMKilled"), phase="Succeeded"), "exited"),  # only a child was killed
    ],
)
def test_the_nodes_doing_is_told_from_the_trials(found, how):
    assert workload(found).view(NOW).how == how


def test_a_pod_on_a_lost_node_is_given_up_soon_after_its_deletion_was_due():
    lost = workload(pod(RUNNING, deleted=END))
    assert lost.view(NOW + 1) == Running(instance="p", started=timestamp(START), stopping=True)
    assert lost.view(NOW + 60).how == "disrupted"
    assert lost.lingering_pods(NOW + 60) == []


def test_a_result_stands_when_its_pod_is_deleted_afterwards():
    done = workload(pod(ended(0), phase="Succeeded"))
    first = done.view(NOW)
    done.put("pods", pod(ended(0), deleted=END))
    done.drop("pods", "p")
    assert done.view(NOW + 5) == first
    assert (type(first), first.how, first.code) == (Exited, "exited", 0)


def test_of_two_pods_for_one_job_the_newer_counts():
    twice = workload(pod(RUNNING, uid="new", created=END), pod(ended(0), uid="old"))
    assert twice.view(NOW).instance == "new"


def test_a_failed_init_container_is_named():
    init = [{"name": "fetch", "state": ended(3)}]
    view = workload(pod(phase="Failed", initContainerStatuses=init)).view(NOW)
    assert (view.instance, view.how) == (None, "unstarted")
    assert "fetch exited with status 3" in view.message


def test_a_container_that_cannot_start_fails_its_trial_only_if_the_command_is_at_fault():
    def how(message):
        process = {"startedAt": "1970-01-01T00:00:00Z", "exitCode": 128, "message": message}
        return workload(pod({"terminated": process}, phase="Failed")).view(NOW).how

    assert how('exec: "trian": executable file not found in $PATH') == "exited"
    assert how("error running hook #0: nvidia-container-cli: driver error") == "unstarted"


def test_a_clean_exit_is_not_believed_until_the_kubelet_could_have_blamed_the_node():
    shut_down, deleted, sidecar = (workload(pod(ended(0), phase="Running")) for _ in range(3))
    assert all(isinstance(each.view(NOW), Running) for each in (shut_down, deleted, sidecar))

    shut_down.put("pods", pod(ended(0), phase="Failed", conditions=SHUTDOWN))
    deleted.put("pods", pod(ended(0), phase="Succeeded", deleted=END))
    assert shut_down.view(NOW + 1).how == "disrupted"
    assert deleted.view(NOW + 1).how == "exited"
    assert sidecar.view(NOW + 5).how == "exited"


def test_time_on_a_silent_node_is_not_counted():
    conditions = [
        {"type": "Ready", "status": "False", "lastTransitionTime": END},
        {"type": "ContainersReady", "status": "True"},
    ]
    silent = workload(pod(RUNNING, conditions=conditions))
    assert silent.view(NOW + 200).lost == NOW
    silent.drop("pods", "p")
    assert silent.view(NOW + 300).ended == NOW


def test_the_first_pod_of_an_indexed_job_speaks_for_all():
    both = workload(ranked(0, RUNNING), ranked(1, RUNNING, created=END), completions=2)
    assert both.view(NOW) == Running(instance="rank-0", started=timestamp(START))
    both.put("pods", ranked(1, ended(0), phase="Succeeded"))
    assert isinstance(both.view(NOW), Running)


NO_ROOM = [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]


@pytest.mark.parametrize(
    ("others", "reason"),
    [
        ([ranked(1, RUNNING)], "PodsMissing"),
        ([ranked(1), ranked(2, conditions=NO_ROOM)], "Unschedulable"),
        ([ranked(1), ranked(2, RUNNING)], "Starting"),
    ],
)
def test_an_indexed_job_waits_for_its_last_pod(others, reason):
    view = workload(ranked(0, RUNNING), *others, completions=3).view(NOW)
    assert (view.reason, view.is_partial) == (reason, True)


def test_a_further_pod_out_of_memory_is_no_disruption_of_the_first():
    killed = ranked(1, ended(137, "OOMKilled"), phase="Failed")
    first = ranked(0, ended(143), phase="Failed", deleted=END)
    view = workload(first, killed, completions=2).view(NOW)
    assert (view.instance, view.how) == ("rank-0", "out of memory")
