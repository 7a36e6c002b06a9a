"""A user's program: it takes its values as arguments, and prints its metrics."""

import json
from dataclasses import replace
from importlib.resources import files

from nasop.api.errors import SpecError
from nasop.api.units import seconds
from nasop.engine.runtime.backend import Backend, Exited, Launch
from nasop.engine.runtime.base import Runtime, TrialValues
from nasop.engine.runtime.command import OUTPUT_DIR, cites_checkpoint_dir, trial_variables
from nasop.engine.runtime.metric_files import (
    check_metric_source,
    check_separate_paths,
    common_metrics_path,
)
from nasop.engine.runtime.shape import sharing_field
from nasop.engine.runtime.timeline import Timeline
from nasop.protocol import Program, SidecarConfig, StoreAddress
from nasop.sidecar.config import SDK_CHECKPOINT, WorkerConfig
from nasop.space import Space
from nasop.store.manifests import Manifest

SDK_FILE = "nasop_sdk.py"


class ProgramRuntime(Runtime):
    """It has no stall timeout of its own: it may well say nothing for hours."""

    speaks_protocol = False

    @property
    def keeps_checkpoints(self) -> bool:
        return self.spec.trial.uses_sdk or cites_checkpoint_dir(self.spec.trial)

    def check(self, space: Space, runnable: bool) -> None:
        check_metric_source(self.spec.trial)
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
        super().check_shape()
        trial = self.spec.trial
        if not (field := self._launcher_field):
            return
        if not (trial.command or trial.function):
            raise SpecError(field, "needs trial.command, as an image's entry point is not known")
        check_separate_paths(trial)

    def warnings(self) -> list[str]:
        given = [field for field in ("data", "training") if getattr(self.spec, field)]
        unused = [f"spec.{field} has no effect without spec.model." for field in given]
        return super().warnings() + unused

    @property
    def needs_launcher(self) -> bool:
        return self._launcher_field is not None

    @property
    def _launcher_field(self) -> str | None:
        trial = self.spec.trial
        asked = {
            "function": trial.function,
            "workers": trial.workers > 1,
            "code": trial.code,
            "requirements": trial.requirements,
        }
        fields = (f"spec.trial.{field}" for field, is_asked in asked.items() if is_asked)
        return sharing_field(trial) or next(fields, None)

    def launch(
        self, worker: int, trial: TrialValues | None, backend: Backend, store: StoreAddress
    ) -> Launch:
        assert trial
        folder = backend.checkpoint_dir(trial.number)
        launch = self._with_sdk_files(self._launch_of(trial, backend.worker_dir(worker), folder))
        if not (self.keeps_checkpoints or self.spec.trial.metrics.path):
            return launch
        sidecar = self._sidecar(worker, trial, store, folder, launch.metrics_path)
        return replace(launch, sidecar=replace(sidecar, writer=max(worker, trial.writer + 1)))

    def launch_with_launcher(
        self, worker: int, first: TrialValues, backend: Backend, store: StoreAddress
    ) -> Launch:
        """The worker's own variables are those that all its trials have in common."""
        settings, worker_dir = self.spec.trial, backend.worker_dir(worker)
        launch = self._with_sdk_files(self._own_launch(worker, first, backend))
        folder = backend.checkpoint_dir(first.number)
        path = common_metrics_path(settings, folder, f"{worker_dir}/{OUTPUT_DIR}")
        arguments = ["--", *launch.command, *launch.args]
        return replace(
            launch,
            env=[v for v in launch.env if v["name"] not in trial_variables(settings)],
            metrics_path=path if path == settings.metrics.path else None,
            sidecar=self._sidecar(worker, first, store, folder, path),
            launcher=WorkerConfig(
                store=store,
                arguments=["--function", settings.function] if settings.function else arguments,
                code=settings.code,
            ),
        )

    def program(
        self, worker: int, trial: TrialValues, backend: Backend, store: StoreAddress
    ) -> Program:
        launch, folder = (
            self._own_launch(worker, trial, backend),
            backend.own_checkpoint_dir(trial.number),
        )
        sidecar = self._sidecar(worker, trial, store, folder, launch.metrics_path)
        return Program(
            command=[*launch.command, *launch.args],
            env=launch.values,
            output_dir=_own_output_dir(worker, trial, backend),
            grace=seconds(self.spec.trial.grace_period),
            sidecar=replace(sidecar, writer=trial.writer),
        )

    def _own_launch(self, worker: int, trial: TrialValues, backend: Backend) -> Launch:
        folders = backend.own_checkpoint_dir(trial.number), _own_output_dir(worker, trial, backend)
        return self._launch_of(trial, backend.worker_dir(worker), *folders)

    def _launch_of(
        self, trial: TrialValues, worker_dir: str, checkpoint_dir: str, output_dir: str = ""
    ) -> Launch:
        launch = super()._launch_of(trial, worker_dir, checkpoint_dir, output_dir)
        if not self.spec.trial.uses_sdk:
            return launch
        return replace(launch, env=[*launch.env, self._sdk_settings()])

    def _with_sdk_files(self, launch: Launch) -> Launch:
        """A package would hide the user's own copy."""
        if not self.spec.trial.uses_sdk or SDK_FILE in launch.files:
            return launch
        modules = [path for path in files("nasop_sdk").iterdir() if path.name.endswith(".py")]
        sdk = {f"nasop_sdk/{path.name}": path.read_text("utf-8") for path in modules}
        return replace(launch, files=sdk | launch.files)

    def _sidecar(
        self, worker: int, trial: TrialValues, store: StoreAddress, folder: str, metrics: str | None
    ) -> SidecarConfig:
        settings = self.spec.trial
        return SidecarConfig(
            store=store,
            trial=trial.number,
            worker=worker,
            checkpoint_dir=folder if self.keeps_checkpoints else None,
            inherits=trial.inherits,
            start=trial.start,
            sdk=settings.uses_sdk,
            answers=self.awaits_answers,
            patience=seconds(settings.grace_period) if self.keeps_checkpoints else 0.0,
            metrics_file=settings.metrics.file and metrics,
            events_dir=settings.metrics.tensor_board and metrics,
            metric_names=[*self.spec.steering_metrics, *(b.metric for b in settings.stop_when)],
        )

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
        return spec.trial.uses_sdk and bool(may_end or has_target)

    @property
    def step_metric(self) -> str | None:
        return self.spec.trial.step_metric

    def has_completed(self, exited: Exited) -> bool:
        return exited.code == 0

    def step_of(self, manifest: Manifest, timeline: Timeline, has_completed: bool) -> int | None:
        named = [found for path in manifest.entries if (found := SDK_CHECKPOINT.fullmatch(path))]
        if self.spec.trial.uses_sdk and named:
            newest = max(named, key=lambda found: int(found[2]))
            return int(newest[1]) if self.step_metric == "step" and not newest[3] else None
        if manifest.written is None:
            return None
        # A file's lines are read when their writer flushes them, which may be much later.
        step = None if self.spec.trial.metrics.path else timeline.step_near(manifest.written)
        is_final = step is None and has_completed
        return timeline.last_step_if_before(manifest.written) if is_final else step


def _own_output_dir(worker: int, trial: TrialValues, backend: Backend) -> str:
    return f"{backend.worker_dir(worker)}/{OUTPUT_DIR}/{trial.number}"
