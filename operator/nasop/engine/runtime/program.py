"""A user's program: it takes its values as arguments, and prints its metrics."""

import re
from collections.abc import Iterable
from dataclasses import replace
from importlib.resources import files

from nasop.api.errors import SpecError
from nasop.api.trial import TrialSpec
from nasop.engine.runtime.backend import Backend, Exited, Launch
from nasop.engine.runtime.base import Runtime, TrialValues
from nasop.engine.runtime.command import cites_checkpoint_dir
from nasop.engine.runtime.formats import Patterns
from nasop.engine.runtime.shape import sharing_field
from nasop.protocol import StoreAddress
from nasop.sidecar.config import SidecarConfig
from nasop.space import Space

SDK_FILE = "nasop_sdk.py"
_SDK_CHECKPOINT = re.compile(r"step-([0-9]+)-[0-9]+")
_OWN_FOLDERS = "${trial.outputDir}", "${trial.checkpointDir}"
_SYSTEM_FOLDER = re.compile(r"/+(proc|sys|dev(?!/+shm(/|$)))(/|$)")


class ProgramRuntime(Runtime):
    """It has no stall timeout of its own: it may well say nothing for hours."""

    speaks_protocol = False

    @property
    def keeps_checkpoints(self) -> bool:
        return self.spec.trial.sdk or cites_checkpoint_dir(self.spec.trial)

    def check(self, space: Space, runnable: bool) -> None:
        _check_metric_source(self.spec.trial)
        if self.spec.retrain and self.spec.retrain.training:
            raise SpecError("spec.retrain.training", "has no effect without spec.model")
        for decision in space.declared if runnable else []:
            if decision.field.startswith("spec.training"):
                raise SpecError(
                    decision.field,
                    "without spec.model this decision never reaches your program, which would "
                    "run alike for each value; put it under spec.parameters",
                )

    def check_shape(self) -> None:
        if field := sharing_field(self.spec.trial):
            raise SpecError(field, "only trials of the built-in trainer can share a worker")
        if self.spec.trial.workers > 1:
            cause = "is for the built-in trainer; a program gets one pod"
            raise SpecError("spec.trial.workers", cause)

    def warnings(self) -> list[str]:
        given = [field for field in ("data", "training") if getattr(self.spec, field)]
        return [f"spec.{field} has no effect without spec.model." for field in given]

    def launch(
        self, worker: int, trial: TrialValues | None, backend: Backend, store: StoreAddress
    ) -> Launch:
        assert trial
        settings, launch = self.spec.trial, super().launch(worker, trial, backend, store)
        if settings.sdk:
            sdk = (files("nasop_sdk") / "__init__.py").read_text("utf-8")
            launch = replace(launch, files={SDK_FILE: sdk} | launch.files)
        if not (self.keeps_checkpoints or settings.metrics.path):
            return launch
        sidecar = SidecarConfig(
            store=store,
            trial=trial.number,
            worker=worker,
            checkpoint_dir=backend.checkpoint_dir(trial.number) if self.keeps_checkpoints else None,
            inherits=trial.inherits,
            metrics_file=settings.metrics.file and launch.metrics_path,
            events_dir=settings.metrics.tensor_board and launch.metrics_path,
            metric_names=[*self.spec.steering_metrics, *(b.metric for b in settings.stop_when)],
        )
        return replace(launch, sidecar=sidecar)

    @property
    def step_metric(self) -> str | None:
        return self.spec.trial.step_metric

    def has_completed(self, exited: Exited) -> bool:
        return exited.code == 0

    def step_of(self, paths: Iterable[str]) -> int | None:
        if not (self.spec.trial.sdk and self.step_metric == "step"):
            return None
        steps = [int(found[1]) for path in paths if (found := _SDK_CHECKPOINT.fullmatch(path))]
        return max(steps, default=None)


def _check_metric_source(trial: TrialSpec) -> None:
    source, example = trial.metrics, "such as ${trial.outputDir}/metrics.log"
    Patterns(source.patterns)
    if path := source.path:
        field = f"spec.trial.metrics.{'file' if source.file else 'tensorBoard'}"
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
