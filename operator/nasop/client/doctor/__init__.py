"""Checks whether a namespace of a cluster is ready for a search."""

from collections.abc import Callable, Iterator
from functools import partial

from nasop.backends.kubernetes.api import ApiError
from nasop.client.cluster import Cluster
from nasop.client.doctor import capacity, installation, monitoring, storage
from nasop.client.doctor.findings import Finding, Subject, unknown


def examine(cluster: Cluster, prometheus: str | None) -> Iterator[tuple[str, Finding]]:
    """Each check's name and finding. Raises ApiError if the cluster does not answer at all."""
    subject = Subject(cluster)
    yield "Kubernetes", installation.kubernetes_version(subject)
    checks: dict[str, Callable[[Subject], Finding]] = {
        "CRD": installation.crd,
        "operator": installation.operator,  # the later ones read its configuration
        "version": installation.operator_version,
        "rights": installation.rights,
        "storage class": storage.storage_class,
        "store": storage.store,
        "trial pods": capacity.trial_pods,
        "quotas": capacity.quotas,
        "GPUs": capacity.gpus,
        "Prometheus": partial(monitoring.scraping, url=prometheus),
    }
    for name, check in checks.items():
        try:
            yield name, check(subject)
        except ApiError as error:
            remedy = "Have an administrator run this." if error.status == 403 else "Try again."
            yield name, unknown(error.message, remedy)
