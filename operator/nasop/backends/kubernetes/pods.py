"""What a pod's status says of the trial in it."""

from dataclasses import replace
from datetime import datetime
from typing import Any

from nasop.backends.kubernetes.job import CONTAINER
from nasop.engine.runtime import STARTING, Exited, Running, Waiting, WorkerView

Object = dict[str, Any]

UNEXPLAINED = Waiting(reason=STARTING, message="")

# A pod on a lost node is never confirmed as gone.
DELETION_PATIENCE = 30.0
_ORDINARY_WAITS = ("ContainerCreating", "PodInitializing")
# A container that fails to start for another reason may well start on another node.
_COMMAND_FAULTS = ("exec:", "exec ", "argument list too long")
_QUOTA_FIELDS = {
    "limits.cpu": "trial.resources.cpuLimit (or the chart's trial.defaultLimits.cpu)",
    "limits.memory": "trial.resources.memory (or the chart's trial.defaultLimits.memory)",
}


def read_pod(pod: Object, now: float, *, gone: bool, ended_unasked: bool = False) -> WorkerView:
    """`ended_unasked`: its container was seen to end before anyone deleted the pod."""
    metadata, status = pod["metadata"], pod.get("status", {})
    state = _container_state(status)
    process = state.get("running") or state.get("terminated") or {}
    lost = _lost_since(pod)
    ended = timestamp(process.get("finishedAt")) or lost or now
    started = timestamp(process.get("startedAt"))  # 1970 if it could not be started
    instance = metadata["uid"] if started else None
    deleted = bool(metadata.get("deletionTimestamp"))
    if not (gone or "terminated" in state or has_final_phase(pod)):
        if started:
            return Running(instance=metadata["uid"], started=started, stopping=deleted, lost=lost)
        return replace(_why_pending(status) or UNEXPLAINED, stopping=deleted)

    code, message = process.get("exitCode"), process.get("message", "")
    exited = Exited(
        instance=instance, started=started or ended, ended=ended, how="exited", code=code
    )
    if disruption := _condition(status, "DisruptionTarget", "True"):
        message = disruption.get("message") or disruption["reason"]
        return replace(exited, how="disrupted", message=message)
    if (gone or deleted) and not ended_unasked:
        return replace(exited, how="disrupted", message="Its pod was deleted.")
    if status.get("reason") == "Evicted":  # for going over a limit of its own
        return replace(exited, how="killed", message=status.get("message", ""))
    node = pod["spec"].get("nodeName", "")
    if status.get("reason") or process.get("reason") == "ContainerStatusUnknown":
        message = status.get("message") or "The node lost its pod."
        return replace(exited, how="disrupted", message=message, node=node)
    if process.get("reason") == "OOMKilled" and code:
        return replace(exited, how="out of memory")
    if not started and not any(fault in message for fault in _COMMAND_FAULTS):
        return replace(exited, how="unstarted", message=message or _failed_init(status), node=node)
    return replace(exited, message=message)


def images_of(pod: Object) -> list[str]:
    """The trial's image by its digest, once the node has it."""
    statuses = pod.get("status", {}).get("containerStatuses", [])
    return [
        each["imageID"] for each in statuses if each["name"] == CONTAINER and each.get("imageID")
    ]


def gpus_of(pod: Object, resource: str) -> int:
    """Those that it holds or waits for."""
    containers = [] if has_final_phase(pod) else pod["spec"]["containers"]
    return sum(int(c.get("resources", {}).get("limits", {}).get(resource, 0)) for c in containers)


def read_warning_event(events: list[Object]) -> Waiting | None:
    """Quota and admission refuse the pod and not the Job, and say so only in an Event."""
    if not events:
        return None
    event = max(events, key=lambda event: event.get("lastTimestamp") or "")
    message = event.get("message", "").removeprefix("(combined from similar events): ")
    if "exceeded quota" in message:
        return Waiting(reason="QuotaExceeded", message=message)
    if "must specify" in message:
        fields = [field for name, field in _QUOTA_FIELDS.items() if name in message]
        message += f". Set {' and '.join(fields)}." if fields else ""
    return Waiting(reason=event["reason"], message=message, needs_mending=True)


def has_final_phase(pod: Object) -> bool:
    return pod.get("status", {}).get("phase") in ("Succeeded", "Failed")


def is_overdue(pod: Object, now: float) -> bool:
    deadline = timestamp(pod["metadata"].get("deletionTimestamp"))
    return deadline is not None and now > deadline + DELETION_PATIENCE


def timestamp(text: str | None) -> float | None:
    return datetime.fromisoformat(text).timestamp() if text else None


def _container_state(status: Object) -> Object:
    containers = status.get("containerStatuses", [])
    return next((c.get("state", {}) for c in containers if c["name"] == CONTAINER), {})


def _condition(status: Object, kind: str, value: str) -> Object | None:
    conditions = status.get("conditions", [])
    return next((c for c in conditions if (c["type"], c["status"]) == (kind, value)), None)


def _lost_since(pod: Object) -> float | None:
    """When a node falls silent, its pods are marked unready and all else stays as it was."""
    status = pod.get("status", {})
    unready = _condition(status, "Ready", "False")
    if (
        unready
        and _condition(status, "ContainersReady", "True")
        and not pod["spec"].get("readinessGates")
    ):
        return timestamp(unready.get("lastTransitionTime"))
    return None


def _why_pending(status: Object) -> Waiting | None:
    if unscheduled := _condition(status, "PodScheduled", "False"):
        reason = unscheduled.get("reason", "Unschedulable")
        return Waiting(reason=reason, message=unscheduled.get("message", ""))
    for container in status.get("initContainerStatuses", []) + status.get("containerStatuses", []):
        waiting = container.get("state", {}).get("waiting", {})
        if (reason := waiting.get("reason")) and reason not in _ORDINARY_WAITS:
            # The kubelet alternates between these two.
            reason = "ErrImagePull" if reason == "ImagePullBackOff" else reason
            return Waiting(reason=reason, message=waiting.get("message", ""), needs_mending=True)
    return None


def _failed_init(status: Object) -> str:
    for container in status.get("initContainerStatuses", []):
        if code := (ended := container.get("state", {}).get("terminated", {})).get("exitCode"):
            how = f"The init container {container['name']} exited with status {code}."
            return f"{how} {ended.get('message', '')}".rstrip()
    return "Its container could not be started."
