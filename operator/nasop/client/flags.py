"""Sets and clears the stop flag."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from nasop.api.base import PLURAL, STOP_ANNOTATION, STOP_TRIAL_ANNOTATION
from nasop.engine.state import NotFound, NotStarted, check_store_exists
from nasop.results import find_run
from nasop.store import Store
from nasop.store.stopfile import add_stopped_trial, read_stop_file, write_stop_file


@dataclass
class Outcome:
    messages: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)


def flag_in_store(
    root: Store, namespace: str, name: str | None, run: str | None, stop: bool
) -> Outcome:
    """Without a name, the flag is the one for all experiments in the store."""
    if name is None:
        check_store_exists(root)
        messages = [_flag_file(root, stop, f"for all of {root.url}")]
        return Outcome(
            messages if stop else messages + [_still_set(url) for url in _stopped_runs(root)]
        )
    try:
        found = find_run(root, namespace, name, run)
        folders, stopped_by = [found.store], found.state.stopped_by
    except NotStarted as error:
        if not error.folders:
            raise
        folders, stopped_by = error.folders, []
    messages = [_flag_file(folder, stop, f"of {folder.url}") for folder in folders]
    if not stop:
        everything = read_stop_file(root)
        messages += [_still_set(everything.url)] if everything.stop else []
        messages += (
            [f"Warning: {everything.url}: {everything.problem}"] if everything.problem else []
        )
        on_resource = ("spec.stop", "annotation ")
        messages += [_still_set(flag) for flag in stopped_by if flag.startswith(on_resource)]
    return Outcome(messages)


async def flag_on_cluster(
    kubeconfig: Path | None,
    context: str | None,
    namespace: str | None,
    name: str | None,
    stop: bool,
) -> Outcome:
    """An annotation, which works while S3 is down and which GitOps does not undo."""
    from nasop.backends.kubernetes.api import Api, ApiError, path_of

    api, outcome = await Api.connect(kubeconfig, context), Outcome()
    namespace = namespace or api.namespace
    patch = {"metadata": {"annotations": {STOP_ANNOTATION: "true" if stop else None}}}
    try:
        if name:
            experiments = [await api.call("GET", path_of(PLURAL, namespace, name))]
        else:
            experiments = await api.list(PLURAL, namespace)
        for metadata in (experiment["metadata"] for experiment in experiments):
            whose = f"{namespace}/{metadata['name']}"
            try:
                body = await api.call("PATCH", path_of(PLURAL, namespace, metadata["name"]), patch)
            except ApiError as error:
                if name:
                    raise
                if error.status != 404:  # else it has been deleted since
                    verb = "stopped" if stop else "resumed"
                    outcome.failures.append(f"{whose} was not {verb}: {error}")
                continue
            was_set = STOP_ANNOTATION in metadata.get("annotations", {})
            outcome.messages.append(_done(stop, was_set, f"of {whose}"))
            outcome.messages += [] if stop else map(_still_set, _other_flags(body))
    finally:
        await api.close()
    if not (outcome.messages or outcome.failures):
        outcome.messages.append(f"There are no experiments in namespace {namespace}.")
    return outcome


def stop_trial_in_store(
    root: Store, namespace: str, name: str, run: str | None, number: int
) -> Outcome:
    found = find_run(root, namespace, name, run)
    if outcome := found.trial(number).outcome:
        return Outcome([f"Trial {number} has already ended: {outcome}."])
    add_stopped_trial(found.store, number)
    return Outcome([f"Asked trial {number} of {found.store.url} to stop."])


async def stop_trial_on_cluster(
    kubeconfig: Path | None, context: str | None, namespace: str | None, name: str, number: int
) -> Outcome:
    from nasop.backends.kubernetes.api import Api, path_of

    api = await Api.connect(kubeconfig, context)
    namespace = namespace or api.namespace
    try:
        body = await api.call("GET", path := path_of(PLURAL, namespace, name))
        if number >= (total := body.get("status", {}).get("trials", {}).get("total", 0)):
            raise NotFound(f"{name} has no trial {number}: it has {total}, counted from 0")
        annotations = {f"{STOP_TRIAL_ANNOTATION}{number}": body["spec"].get("run", "1")}
        await api.call("PATCH", path, {"metadata": {"annotations": annotations}})
    finally:
        await api.close()
    return Outcome([f"Asked trial {number} of {namespace}/{name} to stop, unless it has ended."])


def _flag_file(store: Store, stop: bool, whose: str) -> str:
    # A file that cannot be read may be holding the run, so it is written anew.
    was_set = not stop and read_stop_file(store).stop is not False
    if stop or was_set:
        write_stop_file(store, stop)
    return _done(stop, was_set, whose)


def _done(stop: bool, was_set: bool, whose: str) -> str:
    if stop or was_set:
        return f"{'Set' if stop else 'Cleared'} the stop flag {whose}."
    return f"The stop flag {whose} was not set."


def _other_flags(body: dict[str, Any]) -> list[str]:
    seen = body.get("status", {}).get("stoppedBy", "").split(", ")
    files = [flag for flag in seen if flag.startswith("s3://")]
    return ["spec.stop", *files] if body["spec"].get("stop") else files


def _stopped_runs(root: Store) -> list[str]:
    folders = [""]
    for _ in "namespace", "name", "run":
        folders = [f"{path}/{name}".lstrip("/") for path in folders for name in root.folders(path)]
    files = (read_stop_file(root.child(folder)) for folder in folders)
    return [file.url for file in files if file.stop]


def _still_set(flag: str) -> str:
    return f"Still stopped by {flag}."
