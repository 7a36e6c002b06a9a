"""How many trials a worker takes, and how many GPUs and pods."""

import math
from dataclasses import dataclass

from nasop.api.trial import TrialSpec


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
        """How many it takes for this many."""
        return math.ceil(trials / self.pack)

    @property
    def gpus_a_trial(self) -> float:
        return self.gpus(self.pack) / self.pack


def shape_of(trial: TrialSpec) -> WorkerShape:
    gpu = trial.resources.gpus
    pack = trial.pack or (math.floor(1 / gpu + 1e-9) if 0 < gpu < 1 else 1)
    return WorkerShape(pack, pods=max(1, trial.workers // max(1, int(gpu))), gpu=gpu)


def sharing_field(trial: TrialSpec) -> str | None:
    """The first that asks for trials to share a worker."""
    shape = shape_of(trial)
    asked = {"resources.gpu": 0 < shape.gpu < 1, "pack": shape.pack > 1, "reuse": trial.reuse}
    return next((f"spec.trial.{field}" for field, is_asked in asked.items() if is_asked), None)
