"""A user's program: it takes its values as arguments, and prints its metrics."""

import json
import re
from dataclasses import replace
from importlib.resources import files

from nasop.api.errors import SpecError
from nasop.api.trial import TrialSpec
from nasop.api.units import seconds
from nasop.engine.runtime.backend import Backend, Exited, Launch
from nasop.engine.runtime.base import Runtime, TrialValues
from nasop.engine.runtime.command import cites_checkpoint_dir
from nasop.engine.runtime.formats import Patterns
from nasop.engine.runtime.shape import sharing_field
from nasop.engine.runtime.timeline import Timeline
from nasop.protocol import StoreAddress
from nasop.sidecar.config import SDK_CHECKPOINT, SidecarConfig
from nasop.space import Space
from nasop.store.manifests import Manifest

SDK_FILE = "nasop_sdk.py"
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
        scheduler = self.spec.scheduler
        if self.spec.trial.metrics.folds and (scheduler.algorithm != "none" or scheduler.max_steps):
            cause = "cannot go with a scheduler or maxSteps, which would end a trial within a fold"
            raise SpecError("spec.trial.metrics.folds", cause)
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
        unused = [f"spec.{field} has no effect without spec.model." for field in given]
        return super().warnings() + unused

    def launch(
        self, worker: int, trial: TrialValues | None, backend: Backend, store: StoreAddress
    ) -> Launch:
        assert trial
        settings, launch = self.spec.trial, super().launch(worker, trial, backend, store)
        if settings.sdk:
            modules = [path for path in files("nasop_sdk").iterdir() if path.name.endswith(".py")]
            sdk = {f"nasop_sdk/{path.name}": path.read_text("utf-8") for path in modules}
            launch = replace(
                launch,
                # A package would hide the user's own copy.
                files=launch.files if SDK_FILE in launch.files else sdk | launch.files,
                env=[*launch.env, self._sdk_settings()],
            )
        if not (self.keeps_checkpoints or settings.metrics.path):
            return launch
        sidecar = SidecarConfig(
            store=store,
            trial=trial.number,
            worker=worker,
            checkpoint_dir=backend.checkpoint_dir(trial.number) if self.keeps_checkpoints else None,
            inherits=trial.inherits,
            start=trial.start,
            sdk=settings.sdk,
            answers=self.awaits_answers,
            patience=seconds(settings.grace_period) if self.keeps_checkpoints else 0.0,
            metrics_file=settings.metrics.file and launch.metrics_path,
            events_dir=settings.metrics.tensor_board and launch.metrics_path,
            metric_names=[*self.spec.steering_metrics, *(b.metric for b in settings.stop_when)],
        )
        return replace(launch, sidecar=sidecar)

    def _sdk_settings(self) -> dict[str, str]:
        first = self.spec.objectives[0]
        settings = {
            "metric": first.metric,
            "maximize": first.direction == "maximize",
            "best": first.use == "best",
            "answers": self.awaits_answers,
        }
        return {"name": "NASOP_SIDECAR", "value": json.dumps(settings)}

    @property
    def awaits_answers(self) -> bool:
        """Only if there is something that may end it at a step."""
        spec, scheduler = self.spec, self.spec.scheduler
        has_target = any(objective.target is not None for objective in spec.objectives)
        may_end = scheduler.algorithm != "none" or scheduler.max_steps or spec.trial.stop_when
        return spec.trial.sdk and bool(may_end or has_target)

    @property
    def step_metric(self) -> str | None:
        return self.spec.trial.step_metric

    def has_completed(self, exited: Exited) -> bool:
        return exited.code == 0

    def step_of(self, manifest: Manifest, timeline: Timeline, has_completed: bool) -> int | None:
        named = [found for path in manifest.entries if (found := SDK_CHECKPOINT.fullmatch(path))]
        if self.spec.trial.sdk and named:
            newest = max(named, key=lambda found: int(found[2]))
            return int(newest[1]) if self.step_metric == "step" and not newest[3] else None
        if manifest.written is None:
            return None
        # A file's lines are read when their writer flushes them, which may be much later.
        step = None if self.spec.trial.metrics.path else timeline.step_near(manifest.written)
        is_final = step is None and has_completed
        return timeline.last_step_if_before(manifest.written) if is_final else step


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
