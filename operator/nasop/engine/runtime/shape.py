"""How many trials a worker takes, and how many GPUs and pods."""

import math
from dataclasses import dataclass

from nasop.api.errors import SpecError
from nasop.api.spec import Spec
from nasop.api.trial import TrialSpec
from nasop.engine.runtime.command import cites_trial


@dataclass(frozen=True)
class WorkerShape:
    pack: int  # the most trials that a worker takes at once
    pods: int
    gpu: float  # `resources.gpu`: a pod's, or below 1 a trial's

    def gpus(self, trials: int) -> int:
        """Of a whole worker with this many trials."""
        if self.gpu < 1:
            return math.ceil(self.gpu * trials - 1e-9)
        return int(min(self.gpu, trials) if self.pack > 1 else self.gpu * self.pods)

    def workers(self, trials: int) -> int:
        """How many it takes to seat this many."""
        return math.ceil(trials / self.pack)

    @property
    def gpus_a_trial(self) -> float:
        return self.gpus(self.pack) / self.pack


def shape_of(trial: TrialSpec) -> WorkerShape:
    gpu = trial.resources.gpu
    pack = trial.pack or (math.floor(1 / gpu + 1e-9) if 0 < gpu < 1 else 1)
    return WorkerShape(pack, pods=max(1, trial.workers // max(1, int(gpu))), gpu=gpu)


def reuses(spec: Spec, by_default: bool) -> bool:
    if spec.trial.reuse is not None:
        return spec.trial.reuse
    return (
        by_default and bool(spec.model) and spec.trial.workers == 1 and not cites_trial(spec.trial)
    )


def check_shape(spec: Spec) -> None:
    """Raises SpecError."""
    trial, gpu, pack = spec.trial, spec.trial.resources.gpu, shape_of(spec.trial).pack
    sharing = {"resources.gpu": 0 < gpu < 1, "pack": pack > 1, "reuse": trial.reuse}
    for field in (field for field, is_asked in sharing.items() if is_asked):
        if not spec.model:
            raise _misuse(field, "only trials of the built-in trainer can share a worker")
        if trial.workers > 1:
            raise _misuse(field, "a trial with several trial.workers cannot share them")
        if cites_trial(trial):
            raise _misuse(field, "trials cannot share a worker whose trial.env cites one of them")
    if not spec.model:
        if trial.workers > 1:
            raise _misuse("workers", "is for the built-in trainer; a program gets one pod")
    elif trial.workers > 1 and gpu > 1 and trial.workers % gpu:
        raise _misuse(
            "resources.gpu",
            f"{trial.workers} workers, one to a GPU, do not fill pods of {gpu}, so some would idle",
        )
    elif trial.workers == 1 and gpu > min(pack, spec.budget.parallel):
        raise _misuse(
            "resources.gpu",
            f"the trainer would leave some of {gpu} GPUs idle; set trial.workers to {gpu} to train "
            f"one trial on them, or trial.pack and budget.parallel to {gpu} or more",
        )


def _misuse(field: str, cause: str) -> SpecError:
    return SpecError(f"spec.trial.{field}", cause)
