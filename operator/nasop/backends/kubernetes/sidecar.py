"""The sidecar's containers in a program's pod, and what their statuses say."""

from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from nasop.engine.runtime import OUTPUT_DIR, Launch, WorkerRefused
from nasop.protocol import SidecarConfig, decode, encode
from nasop.sidecar.config import RESTORED, STOP_PORT, VARIABLE, WORKER_VARIABLE, seen_from

Object = dict[str, Any]

WORKER_DIR = "/nasop"
LAUNCHER_DIR = f"{WORKER_DIR}/launcher"
SIDECAR, GATE = "nasop-helper", "nasop-restore"
_VIEW = "/watched"  # the program's folders are mounted below this, so that they hide none of ours
_RESOURCES = {"requests": {"cpu": "50m", "memory": "128Mi"}, "limits": {"memory": "512Mi"}}
_LIMITED = _RESOURCES | {"limits": _RESOURCES["limits"] | {"cpu": "500m"}}


def with_sidecar(
    pod: Object, trial: Object, launch: Launch, image: Object, env: list[Object]
) -> Object:
    """What the pod's spec gains. `trial` is its container, and `image` a container's fields."""
    config, worker = launch.sidecar, launch.launcher
    assert config
    if config.checkpoint_dir:
        _refuse_lasting_volume(pod, trial, PurePosixPath(config.checkpoint_dir))
    metrics_dir = config.events_dir or (
        config.metrics_file and PurePosixPath(config.metrics_file).parent
    )
    own = [LAUNCHER_DIR, f"{WORKER_DIR}/{OUTPUT_DIR}"] if worker else []
    volumes, added, shared = [{"name": SIDECAR, "emptyDir": {}}], [], {}
    for folder in map(PurePosixPath, filter(None, [config.checkpoint_dir, metrics_dir, *own])):
        above = [
            mount for mount in trial["volumeMounts"] if folder.is_relative_to(mount["mountPath"])
        ]
        if not above:
            volumes.append({"name": "nasop-metrics", "emptyDir": {}})
            above = added = [{"name": "nasop-metrics", "mountPath": str(folder)}]
        mount = max(above, key=lambda mount: len(mount["mountPath"]))
        shared[mount["mountPath"]] = mount | {"mountPath": _VIEW + mount["mountPath"]}
    name, settings = VARIABLE, encode(seen_from(_VIEW, config))
    if worker:
        placed = replace(worker, folder=LAUNCHER_DIR, view=_VIEW, scratch="/tmp")
        name, settings = WORKER_VARIABLE, encode(placed)
    told = {"name": name, "value": settings.decode().replace("$", "$$")}
    # A mount's subPathExpr cites variables of the container that it is in.
    expressions = " ".join(mount.get("subPathExpr", "") for mount in shared.values())
    cited = [variable for variable in trial["env"] if f"$({variable['name']})" in expressions]
    scratch = {"name": SIDECAR, "mountPath": "/tmp"}
    # A quota on limits.cpu wants one of every container.
    resources = _LIMITED if "cpu" in trial.get("resources", {}).get("limits", {}) else _RESOURCES
    common = image | {"securityContext": _security(pod, trial), "resources": resources}
    sidecar = {
        "name": SIDECAR,
        "command": ["python", "-m", "nasop.sidecar", "serve" if worker else "attend"],
        "restartPolicy": "Always",
        "env": [told, *cited, *(env if worker or config.checkpoint_dir else [])],
        "volumeMounts": [scratch, *shared.values()],
    }
    # A launcher holds SIGTERM back by itself.
    waits = config.patience and not worker and "preStop" not in trial.get("lifecycle", {})
    hook = {"lifecycle": {"preStop": {"httpGet": {"port": STOP_PORT}}}} if waits else {}
    gate = {"name": GATE, "command": ["python", "-m", "nasop.sidecar", "wait"]}
    return {
        "initContainers": [common | sidecar, common | gate | {"volumeMounts": [scratch]}],
        "containers": [{"name": trial["name"], "volumeMounts": added} | hook],
        "volumes": volumes,
    }


def without_sidecar(pod: Object) -> Object:
    """A template may change the sidecar's containers, and yet serve pods that have none."""
    if not (given := pod.get("initContainers")):
        return pod
    return pod | {"initContainers": [each for each in given if each["name"] not in (SIDECAR, GATE)]}


def _refuse_lasting_volume(pod: Object, trial: Object, folder: PurePosixPath) -> None:
    """The sidecar empties the folder before it restores a save, so nothing else may live there."""
    mounts = trial["volumeMounts"]
    names = {each["name"] for each in mounts if PurePosixPath(each["mountPath"]) == folder}
    for volume in pod["volumes"]:
        if volume["name"] in names and volume.keys() - {"name", "emptyDir", "ephemeral"}:
            raise WorkerRefused(
                f"A podTemplate mounts the volume {volume['name']!r} at {folder}, which is emptied "
                "before each attempt. Make it an emptyDir or ephemeral one, or mount it elsewhere."
            )


def _security(pod: Object, trial: Object) -> Object:
    """It is the program's user, or root if only the image knows who that is."""
    own = trial["securityContext"]
    kept = "runAsUser", "runAsGroup", "allowPrivilegeEscalation", "capabilities"
    context = {key: own[key] for key in kept if key in own} | {"readOnlyRootFilesystem": True}
    is_given = "runAsUser" in pod["securityContext"] | own
    is_assigned = pod["securityContext"].get("runAsNonRoot")  # by the platform, to the whole pod
    return context if is_given or is_assigned else context | {"runAsUser": 0}


def reads_metrics(pod: Object) -> bool:
    sidecars = (each for each in pod["spec"].get("initContainers", []) if each["name"] == SIDECAR)
    told = (v.get("value", "") for each in sidecars for v in each["env"] if v["name"] == VARIABLE)
    return any(decode(SidecarConfig, text.encode()).reads_metrics for text in told)


def has_running_sidecar(pod: Object) -> bool:
    return "running" in _state(pod, SIDECAR)


def was_restored(pod: Object) -> bool:
    return bool(_state(pod, GATE).get("terminated", {}).get("message") == RESTORED)


def sidecar_problem(pod: Object) -> str:
    ended = _state(pod, SIDECAR).get("terminated", {})
    killed = "Its sidecar was killed before it had finished. Is trial.gracePeriod long enough?"
    return str(ended.get("message") or killed) if ended.get("exitCode") else ""


def _state(pod: Object, name: str) -> Object:
    statuses = pod.get("status", {}).get("initContainerStatuses", [])
    return next((each.get("state", {}) for each in statuses if each["name"] == name), {})
