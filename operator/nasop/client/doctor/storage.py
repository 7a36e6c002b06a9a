"""Checks of the namespace's default store, and of the bundled store's volume."""

from nasop.api.errors import SpecError
from nasop.api.spec import Storage
from nasop.backends.kubernetes.api import ApiError, Object, path_of
from nasop.client.doctor.findings import NO_OPERATOR, Finding, Subject, failed, ok, unknown, warning
from nasop.controller.storage import locate
from nasop.store import StoreError, ensure_bucket, honours_create

_DEFAULT_MARKS = [f"storageclass.{beta}kubernetes.io/is-default-class" for beta in ("", "beta.")]


def storage_class(subject: Subject) -> Finding:
    found, wanted = subject.operator, None
    if found and not found.settings.storage.namespace:
        return ok("None is needed, as the store is not the bundled one.")
    if found:
        claim = subject.get(
            path_of("persistentvolumeclaims", found.namespace, f"{found.name}-store")
        )
        if claim.get("status", {}).get("phase") == "Bound":
            return ok("The bundled store has its volume.")
        wanted = claim["spec"].get("storageClassName")
    classes = subject.items("/apis/storage.k8s.io/v1/storageclasses")
    names = [each["metadata"]["name"] for each in classes]
    defaults = (each["metadata"]["name"] for each in classes if _is_default(each))
    if (name := wanted or next(defaults, None)) not in names:
        lacking = f"StorageClass {wanted}" if wanted else "default StorageClass"
        return (failed if found else warning)(
            f"The bundled store needs a volume, and there is no {lacking}.",
            f"Set bundledStore.storageClassName (the cluster has: {', '.join(names) or 'none'}), "
            "or set storage.url.",
        )
    if not found:
        return ok(f"The default is {name}.")
    return failed(
        f"The StorageClass {name} has not given the bundled store a volume.",
        f"See why: kubectl --namespace {found.namespace} describe pvc {found.name}-store",
    )


def _is_default(storage_class: Object) -> bool:
    annotations = storage_class["metadata"].get("annotations", {})
    return any(annotations.get(mark) == "true" for mark in _DEFAULT_MARKS)


def store(subject: Subject) -> Finding:
    if not subject.operator:
        return NO_OPERATOR
    settings = subject.operator.settings.storage
    try:
        location = locate(settings, subject.namespace, Storage())
    except SpecError:
        remedy = "Add it to the chart's storage.perNamespace, or give each experiment a storage."
        return warning(f"The namespace {subject.namespace} has no default store.", remedy)
    if not location.secret_name:
        message = f"{location.url} is reached by workload identity, which only pods have."
        return unknown(message, "Start a small search: its status names any refusal.")
    if not subject.may("get", "secrets", location.secret_name):
        message = f"You may not read the Secret {location.secret_name}."
        return unknown(message, "Have an administrator run this.")
    try:
        root = subject.cluster.open_store(location)
        if settings.create_bucket and location.url == settings.url:
            ensure_bucket(root)
        root.folders("")
        is_conditional = honours_create(root)
    except StoreError as error:
        return failed(
            str(error).partition(" With keys of your own")[0],
            "Check the chart's storage values. The keys in the Secret "
            f"{location.secret_name} must list, get, put and delete under {location.url}.",
        )
    except ApiError as error:
        if error.status != 503:
            raise
        return failed(f"The store is down: {error.message}.", "See why: kubectl describe pods")
    if is_conditional:
        return ok(f"{location.url} can be listed, written and read, and honours If-None-Match.")
    return warning(
        f"{location.url} works, but ignores If-None-Match, which keeps two operators apart.",
        "Keep operator.replicas at 1, and let no other cluster write these runs.",
    )
