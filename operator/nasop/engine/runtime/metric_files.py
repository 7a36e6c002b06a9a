"""Where a program's metrics are read from, if not from its output."""

import re

from nasop.api.errors import SpecError
from nasop.api.trial import MetricSource, TrialSpec
from nasop.engine.runtime.output.formats import Patterns
from nasop.engine.runtime.references import REFERENCE
from nasop.engine.runtime.shape import shape_of

_OWN_FOLDERS = "${trial.outputDir}", "${trial.checkpointDir}"
_SYSTEM_FOLDER = re.compile(r"/+(proc|sys|dev(?!/+shm(/|$)))(/|$)")
_UNIQUE = *_OWN_FOLDERS, "${trial.number}", "${trial.tag}", "${trial.seed}"


def check_metric_source(trial: TrialSpec) -> None:
    source, example = trial.metrics, "such as ${trial.outputDir}/metrics.log"
    Patterns(source.patterns)
    if path := source.path:
        field = _field(source)
        parts = [part for part in path.split("/") if part]
        if not path.startswith(("/", *_OWN_FOLDERS)) or {".", ".."} & set(parts):
            raise SpecError(field, f"must be an absolute path without . or .., {example}")
        if len(parts) < 1 + bool(source.file):
            raise SpecError(field, f"needs a folder of its own, where a volume is put, {example}")
        if source.file and path.endswith("/"):
            raise SpecError(field, f"names a folder, and must name a file, {example}")
        if _SYSTEM_FOLDER.match(path):
            cause = "cannot be below /dev, /proc or /sys; without it, the program's output is read"
            raise SpecError(field, cause)
        if trial.sdk:
            raise SpecError(field, "cannot go with trial.sdk, which reports on standard output")


def check_separate_paths(trial: TrialSpec) -> None:
    """For a worker that has several trials."""
    if not (path := trial.metrics.path):
        return
    if shape_of(trial).pack > 1 and not any(reference in path for reference in _UNIQUE):
        cause = "is the same for all trials of a pack; put it below ${trial.outputDir}"
        raise SpecError(_field(trial.metrics), cause)
    if REFERENCE.search(path.split("/")[1] if path.startswith("/") else ""):
        cause = "needs a first folder that is the same for all trials, where a volume is put"
        raise SpecError(_field(trial.metrics), cause)


def common_metrics_path(trial: TrialSpec, checkpoint_dir: str, output_dir: str) -> str | None:
    """A path on the volume that holds those of all trials."""
    if not (path := trial.metrics.path) or not (found := REFERENCE.search(path)):
        return path
    own = dict(zip(_OWN_FOLDERS, (output_dir, checkpoint_dir), strict=True))
    folder = path[: found.start()].rpartition("/")[0] or own[found[0]]
    return f"{folder}/any" if trial.metrics.file else folder


def _field(source: MetricSource) -> str:
    return f"spec.trial.metrics.{'file' if source.file else 'tensorBoard'}"
