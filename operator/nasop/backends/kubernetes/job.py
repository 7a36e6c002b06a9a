"""The Job of a worker, built as plain data."""

import hashlib
import json
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from nasop.api.base import GROUP, KIND, VERSION
from nasop.api.trial import TrialSpec
from nasop.api.units import amount
from nasop.backends.kubernetes.merge import merge
from nasop.backends.kubernetes.resources import with_defaults
from nasop.backends.kubernetes.sidecar import (
    LAUNCHER_DIR,
    SIDECAR,
    WORKER_DIR,
    with_sidecar,
    without_sidecar,
)
from nasop.engine.runtime import FILES_DIR, OUTPUT_DIR, WorkerRefused, WorkerRequest
from nasop.engine.validation import uncounted_gpus
from nasop.launcher import portable
from nasop.protocol import (
    ADDRESS_VARIABLE,
    INSTANCE_VARIABLE,
    THREADS_VARIABLE,
    TOKEN_VARIABLE,
    URL_VARIABLE,
    worker_url,
)
from nasop.sidecar.config import (
    CODE_DIR,
    CODE_VARIABLE,
    PACKAGES_DIR,
    PYTHON_DIR,
    REQUIREMENTS_VARIABLE,
    SOCKET,
)

Object = dict[str, Any]

CONTAINER = "trial"
CHECKPOINT_DIR = f"{WORKER_DIR}/checkpoint"
HOME_DIR = f"{WORKER_DIR}/home"
EXPERIMENT_LABEL = f"{GROUP}/experiment"
RUN_LABEL = f"{GROUP}/run-id"
TRIAL_LABEL = f"{GROUP}/trial"
WORKER_LABEL = f"{GROUP}/worker"

# A pod's deadline includes the time that its image takes to arrive.
PULL_SECONDS = 15 * 60
_USER_IDS = {"runAsUser": 10001, "runAsGroup": 10001}  # as in our images
_DO_NOT_EVICT = {
    "karpenter.sh/do-not-disrupt": "true",
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
}
_UNPRIVILEGED = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
_STORE_VARIABLES = {
    "AWS_ACCESS_KEY_ID": False,
    "AWS_SECRET_ACCESS_KEY": False,
    "AWS_SESSION_TOKEN": True,  # optional
}


@dataclass(frozen=True, kw_only=True)
class Site:
    """What all the Jobs of one run have in common."""

    namespace: str
    name: str
    uid: str
    run: str
    operator_url: str
    image: str
    image_pull_policy: str | None = None
    sidecar_image: str = "nasop"
    sidecar_pull_policy: str | None = None
    gpu_resource: str = "nvidia.com/gpu"
    pod_template: Object = field(default_factory=dict)  # the administrator's
    default_requests: Object = field(default_factory=dict)
    default_limits: Object = field(default_factory=dict)
    platform_user_ids: bool = False
    has_gpu_cap: bool = False
    store_secret: str | None = None

    @property
    def run_id(self) -> str:
        return hashlib.sha256(f"{self.uid}/{self.run}".encode()).hexdigest()[:16]

    def job_name(self, worker: int) -> str:
        """At most 63 characters, and no dots, as it becomes a label and a host name."""
        return f"{self.name.replace('.', '-')[:40].rstrip('-')}-{self.run_id[:8]}-{worker}"


def build_job(site: Site, request: WorkerRequest, token: str) -> Object:
    """Later wins: our defaults, the administrator's template, the user's, the spec's own fields."""
    settings, is_one_trial = request.settings, len(request.trials) == 1 and not request.reuse
    metadata = {
        "labels": {
            **settings.labels,
            "app.kubernetes.io/managed-by": "nasop",
            EXPERIMENT_LABEL: site.name,
            RUN_LABEL: site.run_id,
            **({TRIAL_LABEL: str(request.trials[0])} if is_one_trial else {}),
            WORKER_LABEL: str(request.worker),
        },
        "annotations": settings.annotations,
    }
    template = _defaults(site, request)
    for layer in site.pod_template, settings.pod_template, _essentials(site, request, token):
        template = merge(template, layer)
    template = merge(template, {"metadata": metadata})
    template = merge(template, _files(request.launch.files))
    _adjust_defaults(template["spec"])
    _complete_resources(site, request, template["spec"])
    template["spec"] = _away_from(request.avoided_nodes, template["spec"])
    if request.launch.sidecar:  # beneath the templates, which may then change its containers
        pod, image = template["spec"], {"image": site.sidecar_image}
        image |= {"imagePullPolicy": site.sidecar_pull_policy} if site.sidecar_pull_policy else {}
        env = (
            _worker_variables(site, request, token)
            if request.launch.launcher
            else _store_keys(site)
        )
        added = with_sidecar(pod, _container(pod), request.launch, image, env)
        template["spec"] = merge(added, pod)
    else:
        template["spec"] = without_sidecar(template["spec"])
    owner = {"apiVersion": f"{GROUP}/{VERSION}", "kind": KIND, "name": site.name, "uid": site.uid}
    # The engine makes every retry, with a new Job: it knows a failure from an interruption,
    # and does not wait out the Job controller's back-off.
    spec = {"backoffLimit": 0, "podReplacementPolicy": "Failed", "template": template}
    if request.pods > 1:
        spec |= {
            "completionMode": "Indexed",
            "completions": request.pods,
            "parallelism": request.pods,
        }
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {
            **metadata,
            "name": site.job_name(request.worker),
            "namespace": site.namespace,
            "ownerReferences": [{**owner, "controller": True}],
        },
        "spec": spec,
    }


def token_in(pod_spec: Object) -> str | None:
    """The Job is where a token lives, so any operator knows it and the store never does."""
    for container in pod_spec["containers"] + pod_spec.get("initContainers", []):
        for variable in (
            container.get("env", []) if container["name"] in (CONTAINER, SIDECAR) else []
        ):
            if variable["name"] == TOKEN_VARIABLE:
                return str(variable.get("value", ""))
    return None


def _defaults(site: Site, request: WorkerRequest) -> Object:
    """A pod that passes the `restricted` Pod Security Standard, or else `baseline`."""
    # A runtime's own 64 MiB of shared memory are too few for NCCL and for data loaders.
    scratch = {"nasop-shm": "/dev/shm", "nasop-output": f"{WORKER_DIR}/{OUTPUT_DIR}"}
    is_ours = bool(request.launch.module)
    scratch |= {"nasop-tmp": "/tmp"} if is_ours else {"nasop-checkpoint": CHECKPOINT_DIR}
    scratch |= {"nasop-launcher": LAUNCHER_DIR} if request.launch.launcher else {}
    is_restricted, resources = request.settings.restricted, request.settings.resources
    env, user = {"PYTHONUNBUFFERED": "1"}, {}
    if is_restricted:
        user = {"runAsNonRoot": True} | ({} if site.platform_user_ids else _USER_IDS)
        # The image's /etc/passwd does not know this user, and torch looks up its name.
        env |= {"USER": "nasop", "HOME": "/tmp" if is_ours else HOME_DIR}
        scratch |= {} if is_ours else {"nasop-home": HOME_DIR}
    if cpu := amount(resources.cpu or resources.cpu_limit or site.default_limits.get("cpu", 0)):
        threads = max(1, math.ceil(cpu) * request.pods // request.ranks // request.programs)
        env[THREADS_VARIABLE] = env["OMP_NUM_THREADS"] = str(threads)
    container: Object = {
        "name": CONTAINER,
        "image": site.image,
        "env": [{"name": name, "value": value} for name, value in env.items()],
        "volumeMounts": [{"name": name, "mountPath": path} for name, path in scratch.items()],
        "securityContext": {"readOnlyRootFilesystem": is_ours}
        | (_UNPRIVILEGED if is_restricted else {}),
    }
    if site.image_pull_policy:
        container["imagePullPolicy"] = site.image_pull_policy
    sidecar = request.launch.sidecar
    can_resume = is_ours or (sidecar and sidecar.checkpoint_dir)
    return {
        "metadata": {"annotations": {} if can_resume else _DO_NOT_EVICT},
        "spec": {
            "containers": [container],
            "volumes": [
                {"name": name, "emptyDir": {"medium": "Memory"} if name == "nasop-shm" else {}}
                for name in scratch
            ],
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            # Otherwise the program is process 1, and deaf to a SIGTERM that it does not handle.
            "shareProcessNamespace": True,
            "securityContext": {"seccompProfile": {"type": "RuntimeDefault"}} | user,
        },
    }


def _essentials(site: Site, request: WorkerRequest, token: str) -> Object:
    settings, launch = request.settings, request.launch
    limits = {"memory": settings.resources.memory, site.gpu_resource: request.gpus}
    limits = {name: value for name, value in limits.items() if value}
    requests = limits | ({"cpu": settings.resources.cpu} if settings.resources.cpu else {})
    if limit := settings.resources.cpu_limit:  # a parameter may ask for more
        limits["cpu"] = max(limit, settings.resources.cpu or 0, key=amount)
    env = [v | {"value": _literal(v["value"])} if "value" in v else v for v in launch.env]
    container = {
        "name": CONTAINER,
        "image": settings.image,
        "command": [_literal(word) for word in launch.command],
        "args": [_literal(word) for word in launch.args],
        "env": env,
        "envFrom": settings.env_from,
        "resources": {
            "requests": {name: str(value) for name, value in requests.items()},
            "limits": {name: str(value) for name, value in limits.items()},
        },
    }
    if launch.module:
        container["command"] = ["python", "-m", launch.module]
        container["env"] = env + _worker_variables(site, request, token)
    if config := launch.launcher:
        container["command"] = [
            *portable.command(Path(LAUNCHER_DIR, PYTHON_DIR)),
            f"{LAUNCHER_DIR}/{SOCKET}",
        ]
        container["args"] = [_literal(word) for word in config.arguments]
        container["env"] = env + _launcher_variables(settings)
    spec: Object = {
        "containers": [{name: value for name, value in container.items() if value}],
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": math.ceil(request.grace_period),
    }
    if request.time_limit is not None:
        spec["activeDeadlineSeconds"] = min(math.ceil(request.time_limit) + PULL_SECONDS, 2**31 - 1)
    return {"spec": spec}


def _worker_variables(site: Site, request: WorkerRequest, token: str) -> list[Object]:
    variables: list[Object] = [
        {"name": URL_VARIABLE, "value": worker_url(site.operator_url, site.run_id, request.worker)},
        {"name": TOKEN_VARIABLE, "value": token},
        {"name": INSTANCE_VARIABLE, "valueFrom": {"fieldRef": {"fieldPath": "metadata.uid"}}},
        {"name": ADDRESS_VARIABLE, "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}},
    ]
    return variables + _store_keys(site)


def _launcher_variables(settings: TrialSpec) -> list[Object]:
    values = {CODE_VARIABLE: f"{LAUNCHER_DIR}/{CODE_DIR}"} if settings.code else {}
    if settings.requirements:
        wanted = {"target": f"{LAUNCHER_DIR}/{PACKAGES_DIR}", "requirements": settings.requirements}
        values[REQUIREMENTS_VARIABLE] = _literal(json.dumps(wanted))
    return [{"name": name, "value": value} for name, value in values.items()]


def _store_keys(site: Site) -> list[Object]:
    variables: list[Object] = []
    for name, optional in _STORE_VARIABLES.items() if site.store_secret else ():
        source = {"name": site.store_secret, "key": name, "optional": optional}
        variables.append({"name": name, "valueFrom": {"secretKeyRef": source}})
    return variables


def _files(files: dict[str, str]) -> Object:
    """They travel as annotations, which takes no object besides the Job, and no further rights."""
    keys = {name: f"{GROUP}/file-{index}" for index, name in enumerate(sorted(files))}
    items = [
        {"path": name, "fieldRef": {"fieldPath": f"metadata.annotations['{key}']"}}
        for name, key in keys.items()
    ]
    mount = {"name": "nasop-files", "mountPath": f"{WORKER_DIR}/{FILES_DIR}"}
    spec = {
        "containers": [{"name": CONTAINER, "volumeMounts": [mount]}],
        "volumes": [{"name": "nasop-files", "downwardAPI": {"items": items, "defaultMode": 0o555}}],
    }
    annotations = {key: files[name] for name, key in keys.items()}
    return {"metadata": {"annotations": annotations}, "spec": spec} if files else {}


def _away_from(nodes: tuple[str, ...], spec: Object) -> Object:
    """A node need only match one term, so each gets the condition."""
    if not nodes:
        return spec
    key = "requiredDuringSchedulingIgnoredDuringExecution"
    required = spec.get("affinity", {}).get("nodeAffinity", {}).get(key, {})
    fields = [{"key": "metadata.name", "operator": "NotIn", "values": [node]} for node in nodes]
    terms = [
        term | {"matchFields": term.get("matchFields", []) + fields}
        for term in required.get("nodeSelectorTerms") or [{}]
    ]
    found: Object = merge(spec, {"affinity": {"nodeAffinity": {key: {"nodeSelectorTerms": terms}}}})
    return found


def _container(spec: Object) -> Object:
    containers: list[Object] = spec["containers"]
    return next(each for each in containers if each["name"] == CONTAINER)


def _adjust_defaults(spec: Object) -> None:
    """Withdraws the defaults that the merged templates contradict, and adds one that they allow."""
    container = _container(spec)
    if 0 in (
        spec["securityContext"].get("runAsUser"),
        container["securityContext"].get("runAsUser"),
    ):
        spec["securityContext"] = spec["securityContext"] | {"runAsNonRoot": False}
        container["env"] = [v for v in container["env"] if v.get("value") != HOME_DIR]
    resources = container.get("resources", {})
    devices = resources.get("claims") or any("/" in name for name in resources.get("limits", {}))
    # CUDA images ask the runtime for all of the node's GPUs, which may be other trials'.
    if not devices and all(v["name"] != "NVIDIA_VISIBLE_DEVICES" for v in container["env"]):
        container["env"].append({"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"})


def _complete_resources(site: Site, request: WorkerRequest, spec: Object) -> None:
    if site.has_gpu_cap and (problem := uncounted_gpus(spec, request.settings, site.gpu_resource)):
        raise WorkerRefused(f"This namespace's GPUs are capped, and a podTemplate {problem}.")
    container = _container(spec)
    if not spec.get("resources"):  # those of the whole pod hold for its containers
        given = container.get("resources", {})
        container["resources"] = with_defaults(given, site.default_requests, site.default_limits)


def _literal(text: str) -> str:
    """Kubernetes would expand $(NAME), and turn $$ into $."""
    return text.replace("$", "$$")
