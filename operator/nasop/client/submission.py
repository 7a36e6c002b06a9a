"""Puts an experiment on a cluster, from Python, or finds one that is there."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from nasop.api.changes import forbidden_changes
from nasop.api.errors import SpecError, did_you_mean
from nasop.api.experiment import Experiment
from nasop.api.load import load_experiments, parse_experiment
from nasop.api.trial import MAX_FILES_BYTES
from nasop.engine.state import NotFound
from nasop.engine.validation import check_spec

try:
    from nasop.backends.kubernetes.api import ApiError, Object
    from nasop.client.cluster import Cluster, is_current, status_of
    from nasop.client.handle import Handle
except ModuleNotFoundError as error:
    raise ModuleNotFoundError('this needs the "cluster" extra of nasop', name=error.name) from error


def submit(
    manifest: str | Path | Mapping[str, Any],
    *,
    files: Iterable[str | Path] = (),
    namespace: str | None = None,
    kubeconfig: str | Path | None = None,
    context: str | None = None,
) -> Handle:
    """Creates or edits the experiment, with `files` added to `trial.files`. Raises SpecError."""
    experiment = _with_files(_load(manifest), files)
    check_spec(experiment.spec)
    name, own = experiment.metadata.name, experiment.metadata.namespace
    if namespace and own and namespace != own:
        raise SpecError("metadata.namespace", f'is "{own}", but "{namespace}" was asked for')
    path = Path(kubeconfig) if kubeconfig else None
    with Cluster(path, context, namespace or own) as cluster:
        if known := cluster.experiment(name):
            _check_edit(known, experiment)
        try:
            cluster.apply(experiment.to_json())
        except ApiError as error:
            if error.status == 422:
                raise SpecError("", error.message) from None
            raise
        return Handle(name, cluster.namespace, path, context)


def attach(
    name: str,
    *,
    namespace: str | None = None,
    kubeconfig: str | Path | None = None,
    context: str | None = None,
) -> Handle:
    """The handle of an experiment that is on the cluster. Raises LookupError."""
    path = Path(kubeconfig) if kubeconfig else None
    with Cluster(path, context, namespace) as cluster:
        names = [body["metadata"]["name"] for body in cluster.experiments()]
        if name not in names:
            hint = did_you_mean(name, names)
            raise NotFound(f'namespace {cluster.namespace} has no experiment "{name}"{hint}')
        return Handle(name, cluster.namespace, path, context)


def _load(manifest: str | Path | Mapping[str, Any]) -> Experiment:
    if isinstance(manifest, Mapping):
        return parse_experiment(manifest)
    try:
        experiments = load_experiments(Path(manifest))
    except SpecError as error:
        raise SpecError(str(manifest), str(error)) from None
    if len(experiments) > 1:
        raise SpecError(str(manifest), f"holds {len(experiments)} experiments; submit takes one")
    return experiments[0]


def _with_files(experiment: Experiment, files: Iterable[str | Path]) -> Experiment:
    texts: dict[str, str] = {}
    for path in map(Path, [files] if isinstance(files, str | Path) else files):
        if path.name in texts:
            raise SpecError(str(path), f'another of the files is also named "{path.name}"')
        texts[path.name] = _read_text(path)
    document = experiment.to_json()
    document["spec"]["trial"]["files"] |= texts
    return parse_experiment(document)


def _read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_FILES_BYTES:
            raise SpecError(str(path), f"has over {MAX_FILES_BYTES:,} bytes; put it into an image")
        return path.read_bytes().decode()
    except OSError as error:
        raise SpecError(str(path), f"cannot read the file: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SpecError(str(path), "is not UTF-8 text; put it into an image") from None


def _check_edit(known: Object, edited: Experiment) -> None:
    """The API server lets some forbidden edits through, which would fail a run that goes well."""
    status = status_of(known)
    if is_current(known) and status.trials.total and status.reason != "InvalidSpec":
        for error in forbidden_changes(known["spec"], edited.spec.to_json()):
            raise error
