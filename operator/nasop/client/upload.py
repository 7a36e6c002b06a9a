"""Applies an experiment together with its folder of code."""

import time
from contextlib import suppress

from nasop.api.experiment import Experiment
from nasop.backends.kubernetes.api import ApiError, Object
from nasop.client.cluster import Cluster, is_current, status_of
from nasop.engine.state import NotFound
from nasop.store import StoreError, layout
from nasop.store.code import Code, put_code

OPERATOR_PATIENCE = 60.0
STORE_PATIENCE = 15.0  # the operator may be about to make the bucket
POLL_SECONDS = 0.2


def apply_with_code(
    cluster: Cluster, experiment: Experiment, code: Code, known: Object | None
) -> None:
    """`known` is the experiment as it is now. After an error, it is so again.

    Only the operator knows the store, so the upload comes second, and workers wait for it.
    """
    name = experiment.metadata.name
    cluster.apply(experiment.to_json())
    try:
        _await_operator(cluster, name)
        _upload(cluster, experiment, code)
    except (ApiError, NotFound, StoreError) as error:
        outcome = _withdraw(cluster, experiment, known)
        raise StoreError(f"the code of {name} could not be uploaded, {outcome}: {error}") from None
    except BaseException:
        _withdraw(cluster, experiment, known)
        raise


def _await_operator(cluster: Cluster, name: str) -> None:
    """If it does not come, the upload says why."""
    deadline = time.monotonic() + OPERATOR_PATIENCE
    while time.monotonic() < deadline:
        if (body := cluster.experiment(name)) is None:
            raise NotFound("it has been deleted")
        status = status_of(body)
        if is_current(body) and (status.storage_access or status.phase == "Failed"):
            return
        time.sleep(POLL_SECONDS)


def _upload(cluster: Cluster, experiment: Experiment, code: Code) -> None:
    name, deadline = experiment.metadata.name, time.monotonic() + STORE_PATIENCE
    root, _ = cluster.store_of(name)
    run = root.child(layout.run_folder(cluster.namespace, name, experiment.spec.run))
    while True:
        try:
            return put_code(run, code)
        except StoreError:
            if time.monotonic() > deadline:
                raise
            time.sleep(POLL_SECONDS)


def _withdraw(cluster: Cluster, experiment: Experiment, known: Object | None) -> str:
    """Says what became of it."""
    with suppress(ApiError):
        if known:
            cluster.apply(experiment.to_json() | {"spec": known["spec"]})
            return "so it is as it was"
        cluster.delete(experiment.metadata.name)
        return "so it was withdrawn"
    return "nor could it be withdrawn; delete it, or submit it again"
