"""Checks of whether trial pods would be admitted, and would find GPUs."""

from contextlib import suppress

from nasop.api.resources import Resources
from nasop.api.trial import TrialSpec
from nasop.api.units import amount, counted
from nasop.backends.kubernetes.api import ApiError, Object, path_of
from nasop.backends.kubernetes.job import build_job
from nasop.client.doctor.findings import NO_OPERATOR, Finding, Subject, failed, ok, unknown, warning
from nasop.controller.settings import Settings, TrialDefaults
from nasop.controller.site import site_of
from nasop.engine.runtime import Launch, WorkerRefused, WorkerRequest

# By the words of the admission controller that refuses.
_REMEDIES = {
    "exceeded quota": "Raise that quota, or lower the chart's trial.defaultRequests.",
    "must specify": "Set the chart's trial.defaultLimits, or in each experiment "
    "trial.resources.cpuLimit and trial.resources.memory.",
    "security context constraint": "Set the chart's platformUserIds=true.",
    "usage per": "Fit the chart's trial.defaultRequests and .defaultLimits to the LimitRange.",
    "less than or equal to": "Set the chart's trial.defaultRequests below the LimitRange's limits.",
    "serviceaccount": "Create that account, or set the chart's trial.serviceAccount.create=true.",
    'namespaces "': "Create the namespace.",
}
_COUNTED = ("pods", "count/pods", "count/jobs.batch", "cpu", "memory")


def trial_pods(subject: Subject) -> Finding:
    if not subject.operator:
        return NO_OPERATOR
    if not subject.may("create", "pods"):
        message = "You may not create pods, which trying one as a dry run needs."
        return unknown(message, "Have an administrator run this.")
    try:
        _dry_run(subject, subject.operator.settings, gpus=0)
    except (ApiError, WorkerRefused) as error:
        if isinstance(error, ApiError) and error.status not in (400, 403, 404, 422):
            raise
        remedies = (remedy for words, remedy in _REMEDIES.items() if words in str(error))
        return failed(str(error), next(remedies, "Change the chart's trial.podTemplate to suit."))
    return ok("A trial's pod is admitted in a dry run.")


def _dry_run(subject: Subject, settings: Settings, gpus: int) -> Object:
    """The spec of a built-in trial's pod, as admission leaves it."""
    site = site_of(
        settings, namespace=subject.namespace, name="doctor", uid="", run="", secret=None
    )
    request = WorkerRequest(
        worker=0,
        trials=[],
        settings=TrialSpec(resources=Resources(gpu=gpus)),
        gpus=gpus,
        ranks=1,
        pods=1,
        reuse=False,
        launch=Launch([], [], [], module="nasop_trial"),
        parallel=1,
        time_limit=None,
    )
    try:
        pod = build_job(site, request, "")["spec"]["template"]
    except (TypeError, KeyError, AttributeError) as error:
        raise WorkerRefused(f"trial.podTemplate is not shaped like one ({error!r})") from None
    pod["metadata"]["generateName"] = "nasop-doctor-"
    path = path_of("pods", subject.namespace)
    admitted = subject.cluster.call("POST", path, pod, dryRun="All", fieldValidation="Strict")
    return dict(admitted["spec"])


def quotas(subject: Subject) -> Finding:
    found, full = subject.items(path_of("resourcequotas", subject.namespace)), []
    for quota in found:
        used = quota.get("status", {}).get("used", {})
        for name, hard in quota["spec"].get("hard", {}).items():
            is_for_trials = name in _COUNTED or name.startswith(("requests.", "limits."))
            if (
                is_for_trials
                and "storage" not in name
                and amount(used.get(name, 0)) >= amount(hard)
            ):
                full.append(f"{name} in {quota['metadata']['name']} ({hard})")
    if full:
        message = f"Trials will wait, as these are used up: {', '.join(full)}."
        return warning(message, "Raise them, or end what holds them.")
    names = ", ".join(quota["metadata"]["name"] for quota in found)
    return ok(f"There is room in {names}." if found else "The namespace has none.")


def gpus(subject: Subject) -> Finding:
    defaults = subject.operator.settings.trial if subject.operator else TrialDefaults()
    resource, nodes = defaults.gpu_resource, subject.items("/api/v1/nodes")
    if not (holders := [node for node in nodes if _offered(node).get(resource)]):
        others = sorted({name for node in nodes for name in _offered(node)})
        remedy = (
            f"If one of {', '.join(others)} is a GPU, set the chart's trial.gpuResource to it."
            if others
            else "Install the GPUs' device plug-in. Ignore this if an autoscaler adds such nodes."
        )
        return warning(
            f"No node offers {resource}, so trials that ask for a GPU will wait.", remedy
        )
    pod = defaults.pod_template.get("spec", {})
    if subject.operator:
        with suppress(ApiError, WorkerRefused):  # admission may add tolerations to a pod with GPUs
            pod = _dry_run(subject, subject.operator.settings, gpus=1)
    obstacles = [_obstacles(node, pod) for node in holders]
    counts = [_offered(node)[resource] for node in holders]
    usable = sum(count for count, found in zip(counts, obstacles, strict=True) if not found)
    where = counted(len(holders), "node")
    message = f"Trials can use {usable:g} of the {sum(counts):g} {resource} on {where}."
    if not any(obstacles):
        return ok(message)
    return warning(
        f"{message} In the way: {', '.join(sorted(set().union(*obstacles)))}.",
        "Add tolerations to the chart's trial.podTemplate.spec, or change its nodeSelector. "
        "A taint under node.kubernetes.io/ means that the node is cordoned or unwell.",
    )


def _offered(node: Object) -> dict[str, float]:
    """Its extended resources."""
    allocatable = node.get("status", {}).get("allocatable", {})
    return {
        name: amount(count) for name, count in allocatable.items() if "/" in name and amount(count)
    }


def _obstacles(node: Object, pod: Object) -> set[str]:
    labels, selector = node["metadata"].get("labels", {}), pod.get("nodeSelector", {})
    found = {f"the nodeSelector {k}={v}" for k, v in selector.items() if labels.get(k) != v}
    for taint in node["spec"].get("taints", []):
        is_tolerated = any(_tolerates(each, taint) for each in pod.get("tolerations", []))
        if taint["effect"] != "PreferNoSchedule" and not is_tolerated:
            value = f"={taint['value']}" if taint.get("value") else ""
            found.add(f"the taint {taint['key']}{value}:{taint['effect']}")
    return found


def _tolerates(toleration: Object, taint: Object) -> bool:
    if any(toleration.get(field) not in (None, "", taint[field]) for field in ("key", "effect")):
        return False
    is_any_value = toleration.get("operator") == "Exists"
    return bool(is_any_value or toleration.get("value", "") == taint.get("value", ""))
