"""`nasop.run`: a search on this machine, from Python."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from nasop.client.objective import (
    Objective,
    check_objective,
    digest_of,
    name_of,
    refuse_within_trial,
)
from nasop.launcher import serve_function

if TYPE_CHECKING:
    from nasop.client.handle import Handle
    from nasop.client.manifests import GivenSpec


def run(
    spec: "GivenSpec",
    objective: Objective | None = None,
    *,
    name: str | None = None,
    store: str | Path | None = None,
) -> "Handle":
    """Runs a search on this machine until it has ended or is stopped. Called again, it goes on.

    - `spec` is a manifest's `spec` as a dict, a whole manifest, or its path.
    - `objective` is called with a `nasop_sdk.Trial` in each trial. Without it, trials run what the
      spec says.
    - `name` names the experiment. The default is the manifest's name, or else the function's.
    - `store` is a folder or `s3://…`. The default is `spec.storage.url`, or else `runs`.

    Raises `SpecError` for bad input.
    """
    refuse_within_trial("run")
    if objective is not None:
        check_objective(objective)
    with nullcontext() if objective is None else serve_function(objective) as launcher:
        with _without_collections():  # and only after the fork, so that no trial carries the engine
            from nasop.client.local_handle import run_to_handle
            from nasop.client.manifests import Manifest

        manifest = Manifest(spec, name)
        if objective is not None:
            manifest.set_function(name_of(objective), name_of(objective))
        digest = "" if objective is None else digest_of(objective)
        return run_to_handle(manifest.checked(), store, launcher, digest)


@contextmanager
def _without_collections() -> Iterator[None]:
    """Imports make no garbage, and each search for it goes through all of the caller's objects."""
    thresholds = gc.get_threshold()
    gc.set_threshold(0)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
