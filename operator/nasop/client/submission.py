"""Puts an experiment on a cluster, from Python, or finds one that is there."""

from collections.abc import Iterable
from pathlib import Path

from nasop.api.errors import SpecError, did_you_mean
from nasop.api.experiment import Experiment
from nasop.api.spec import Spec
from nasop.backends.kubernetes.api import ApiError, Object
from nasop.client import function_source
from nasop.client.attachments import read_code, read_files, read_requirements
from nasop.client.cluster import Cluster, is_current, status_of
from nasop.client.cluster_handle import ClusterHandle
from nasop.client.manifests import GivenSpec, Manifest
from nasop.client.objective import Objective, check_objective, name_of, refuse_within_trial
from nasop.client.upload import apply_with_code
from nasop.engine.state import NotFound
from nasop.engine.validation import refusals


def submit(
    manifest: GivenSpec | None = None,
    objective: Objective | None = None,
    *,
    spec: GivenSpec | None = None,
    name: str | None = None,
    code: str | Path | None = None,
    requirements: str | Path | Iterable[str] = (),
    files: Iterable[str | Path] = (),
    namespace: str | None = None,
    kubeconfig: str | Path | None = None,
    context: str | None = None,
) -> ClusterHandle:
    """Creates an experiment on a cluster, or edits the one of that name. It does not wait.

    - `manifest` is a manifest's `spec` as a dict, a whole manifest, or its path. `spec` is another
      name for this argument.
    - `objective` is the trials' function. It is sent as source.
    - `code` is a folder that trials run in and import from. It is sent through the store.
    - `requirements` is a list or a requirements file. pip installs them when a worker starts.
    - `files` are added to `trial.files` under their own names.
    - `namespace`, `kubeconfig` and `context` have kubectl's defaults.

    Raises `SpecError` for bad input, before it changes the experiment.
    """
    refuse_within_trial("submit")
    given = spec if manifest is None else manifest
    if given is None or (manifest is not None and spec is not None):
        raise TypeError("submit takes one spec or manifest")
    draft, packed = Manifest(given, name), None if code is None else read_code(code)
    draft.files.update(read_files(files))
    draft.add_requirements(read_requirements(requirements))
    if packed:
        draft.set_code(packed.digest)
    if objective is not None:
        check_objective(objective)
        draft.set_function(function_source.FUNCTION, name_of(objective))
        origins = function_source.Origins(packed, list(draft.files))
        draft.files[function_source.FILE] = function_source.write_module(objective, origins)
    experiment = draft.checked()

    name, own = experiment.metadata.name, experiment.metadata.namespace
    if namespace and own and namespace != own:
        raise SpecError("metadata.namespace", f'is "{own}", but "{namespace}" was asked for')
    path = Path(kubeconfig) if kubeconfig else None
    with Cluster(path, context, namespace or own) as cluster:
        if known := cluster.experiment(name):
            _check_edit(known, experiment)
        try:
            if packed:
                apply_with_code(cluster, experiment, packed, known)
            else:
                cluster.apply(experiment.to_json())
        except ApiError as error:
            if error.status == 422:
                raise SpecError("", error.message) from None
            raise
        return ClusterHandle(name, cluster.namespace, path, context)


def attach(
    name: str,
    *,
    namespace: str | None = None,
    kubeconfig: str | Path | None = None,
    context: str | None = None,
) -> ClusterHandle:
    """Returns the handle of an experiment on the cluster. Raises `LookupError` if there is none."""
    path = Path(kubeconfig) if kubeconfig else None
    with Cluster(path, context, namespace) as cluster:
        names = [body["metadata"]["name"] for body in cluster.experiments()]
        if name not in names:
            hint = did_you_mean(name, names)
            raise NotFound(f'namespace {cluster.namespace} has no experiment "{name}"{hint}')
        return ClusterHandle(name, cluster.namespace, path, context)


def _check_edit(known: Object, edited: Experiment) -> None:
    """The API server lets some forbidden edits through, which would fail a run that goes well."""
    status = status_of(known)
    has_result = status.best or status.trials.succeeded
    if is_current(known) and has_result and status.reason != "InvalidSpec":
        drawn = (status.best and status.best.parameters) or {}  # a module's choices among them
        for error in refusals(Spec.model_validate(known["spec"]), edited.spec, drawn.keys()):
            raise error
