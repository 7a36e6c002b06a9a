"""Checks of the versions, the CRD, the operator and the user's rights."""

import re
from collections.abc import Iterator
from importlib.metadata import version
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from nasop.api.base import GROUP, KIND, PLURAL, VERSION
from nasop.api.spec import Spec
from nasop.api.status import Status
from nasop.backends.kubernetes.api import ApiError, Object, path_of
from nasop.client.doctor.findings import (
    NO_OPERATOR,
    Finding,
    Operator,
    Subject,
    failed,
    ok,
    unknown,
    warning,
)
from nasop.controller.settings import Settings

OLDEST_KUBERNETES = (1, 29)  # as in Chart.yaml

_OPERATORS = "app.kubernetes.io/name=nasop,app.kubernetes.io/component=operator"
_EXPERIMENTS = f"{PLURAL}.{GROUP}"


def kubernetes_version(subject: Subject) -> Finding:
    found = subject.get("/version")["gitVersion"]
    if tuple(map(int, re.findall(r"\d+", found)[:2])) >= OLDEST_KUBERNETES:
        return ok(f"{found}.")
    oldest = ".".join(map(str, OLDEST_KUBERNETES))
    return failed(
        f"{found} has no sidecar containers.", f"Upgrade the cluster to {oldest} or later."
    )


def crd(subject: Subject) -> Finding:
    """From the published schema, as few users may read the CRD itself."""
    try:
        schemas = subject.get(f"/openapi/v3/apis/{GROUP}/{VERSION}")["components"]["schemas"]
    except ApiError as error:
        if error.status != 404:
            raise
        schemas = {}
    served = next((each for name, each in schemas.items() if name.endswith(f".{KIND}")), None)
    if served is None:
        return failed(f"The cluster knows no {KIND}.", "Install the chart with crd.install=true.")
    parts = {"spec": Spec, "status": Status}
    missing = [
        path
        for name, model in parts.items()
        for path in _missing_fields(model, served["properties"][name], name)
    ]
    if not missing:
        return ok("It has every field that this command knows.")
    more = f" and {len(missing) - 3} more" if len(missing) > 3 else ""
    return warning(
        f"It is older than this command, and lacks {', '.join(missing[:3])}{more}.",
        "Upgrade the chart. If kubectl installed the CRD, apply crds/nasexperiments.yaml again.",
    )


def _missing_fields(annotation: Any, schema: Object, path: str) -> Iterator[str]:
    for inner in get_args(annotation):
        yield from _missing_fields(inner, schema, path)
    served = schema.get("items", schema).get("properties")
    if served and isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            if (key := field.alias or name) in served:
                yield from _missing_fields(field.annotation, served[key], f"{path}.{key}")
            else:
                yield f"{path}.{key}"


def operator(subject: Subject) -> Finding:
    """Notes it in `subject`."""
    here, sees_all = subject.namespace, True
    try:
        deployments = subject.items("/apis/apps/v1/deployments", labelSelector=_OPERATORS)
    except ApiError as error:
        if error.status != 403:
            raise
        path, sees_all = f"/apis/apps/v1/namespaces/{here}/deployments", False
        deployments = subject.items(path, labelSelector=_OPERATORS)
    found = [each for body in deployments if (each := _read_operator(subject, body))]
    watching = [each for each in found if here in (each.settings.namespaces or [here])]
    if len(watching) > 1:
        message = f"{' and '.join(map(str, watching))} each watch the namespace {here}."
        return failed(message, "Take it out of the watch values of all releases but one.")
    if watching:
        subject.operator = watching[0]
        return _readiness(watching[0])
    if not sees_all:
        message = f"None is in the namespace {here}, and you may not look into others."
        return unknown(message, "Have an administrator run this.")
    remedy = "Add it to a release's watch.namespaces, or give another --namespace."
    return failed(f"None watches the namespace {here}.", remedy if found else "Install the chart.")


def _read_operator(subject: Subject, deployment: Object) -> Operator | None:
    """None if it lacks a configuration that it could start with."""
    namespace, name = deployment["metadata"]["namespace"], deployment["metadata"]["name"]
    try:
        text = subject.get(path_of("configmaps", namespace, name))["data"]["config.json"]
        settings = Settings.model_validate_json(text, extra="ignore")
    except ApiError as error:
        if error.status != 404:
            raise
        return None
    except (KeyError, ValidationError):
        return None
    return Operator(namespace, name, deployment, settings)


def _readiness(found: Operator) -> Finding:
    status, wanted = found.deployment.get("status", {}), found.deployment["spec"]["replicas"]
    ready = status.get("readyReplicas", 0)
    message = f"{found} has {ready} of {wanted} replicas ready."
    if ready >= max(wanted, 1):
        return ok(message)
    refusals = (c["message"] for c in status.get("conditions", []) if c["type"] == "ReplicaFailure")
    if refusal := next(refusals, None):
        remedy = "Set operator.resources to suit a quota, or platformUserIds=true on OpenShift."
        return failed(f"{message} {refusal}", remedy)
    remedy = f"See why: kubectl --namespace {found.namespace} describe pods --selector {_OPERATORS}"
    return (warning if ready else failed)(message, remedy if wanted else "Scale it up.")


def operator_version(subject: Subject) -> Finding:
    if not subject.operator:
        return NO_OPERATOR
    labels, own = subject.operator.deployment["metadata"]["labels"], version("nasop")
    if (theirs := labels.get("app.kubernetes.io/version")) == own:
        return ok(f"This command and the chart are both {own}.")
    return warning(f"This command is {own}, and the chart is {theirs}.", "Upgrade the older one.")


def rights(subject: Subject) -> Finding:
    remedy = (
        f"Ask for the role edit: kubectl --namespace {subject.namespace} create rolebinding NAME "
        "--clusterrole edit --user USER. It covers experiments if the chart's crd.userRoles is on."
    )
    verbs = "create", "get", "list", "patch", "delete"
    if lacking := [verb for verb in verbs if not subject.may(verb, _EXPERIMENTS)]:
        return failed(f"You may not {', '.join(lacking)} experiments.", remedy)
    needs = [("list", "pods", ""), ("get", "pods/log", "")]
    if found := subject.operator:
        storage = found.settings.storage
        location = storage.per_namespace.get(subject.namespace, storage)
        needs += [("get", "secrets", location.secret_name)] if location.secret_name else []
        if storage.namespace == subject.namespace:  # the bundled store, reached through a tunnel
            needs += [("get", "services", ""), ("get", "pods/portforward", "")]
    if lacking := [" ".join(need).strip() for need in needs if not subject.may(*need)]:
        return warning(f"To read results and logs, you lack: {', '.join(lacking)}.", remedy)
    return ok(f"You may run experiments in {subject.namespace}, and read their results.")
