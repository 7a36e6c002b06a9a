"""Searches of a Python function by the real searchers, as runs to read. No process is started."""

import itertools
import math
import random
from collections.abc import Callable
from typing import NamedTuple

from nasop.api.spec import Spec
from nasop.backends.replay import Step, replay
from nasop.results import StoredRun
from nasop.store.journal import Journal
from nasop.store.memory import MemoryStore


def spec_of(parameters, trials, algorithm="random", seed=0, **fields):
    spec = {
        "objectives": [{"metric": "loss", "direction": "minimize"}],
        "parameters": parameters,
        "search": {"algorithm": algorithm, "seed": seed},
        "budget": {"trials": trials},
        "trial": {"command": ["train", "${trial.checkpointDir}"]},
    }
    return Spec.model_validate(spec | fields)


def search(
    function, parameters, trials, algorithm="random", seed=0, noise=0.0, fails=None, **fields
):
    """`function` takes the parameters, and gives a loss, or a list of steps' losses or metrics.

    `fails` takes a generator, the trial's number and the parameters. Such a trial diverges.
    """
    rng, numbers = random.Random(seed), itertools.count()

    def script(values):
        found = math.nan if fails and fails(rng, next(numbers), values) else function(**values)
        steps = found if isinstance(found, list) else [found]
        return [
            Step(1.0, step if isinstance(step, dict) else {"loss": step + rng.gauss(0, noise)})
            for step in steps
        ]

    played = replay(spec_of(parameters, trials, algorithm, seed, **fields), script)
    return as_run(played.state)


def as_run(state):
    root = MemoryStore()
    return StoredRun(root, Journal(root.child("default/test/1")), state)


class Known(NamedTuple):
    function: Callable[..., float]
    parameters: dict
    totals: dict[str, float]  # the variance that each has a part in, worked out by integration

    @property
    def shares(self):
        return {name: total / sum(self.totals.values()) for name, total in self.totals.items()}


_SIGNED, _CIRCLE = {"uniform": [-1, 1]}, {"uniform": [-math.pi, math.pi]}
_A_WITH_C = 0.08 * math.pi**8 / 225

KNOWN = {
    "linear": Known(
        lambda a, b, idle: 2 * a + b,
        dict.fromkeys(["a", "b", "idle"], _SIGNED),
        {"a": 4 / 3, "b": 1 / 3, "idle": 0},
    ),
    "learning rate": Known(
        lambda lr, units, idle: (math.log10(lr) + 3) ** 2 + units / 500,
        {
            "lr": {"logUniform": [1e-5, 1e-1]},
            "units": {"int": [1, 500]},
            "idle": {"choice": ["a", "b", "c"]},
        },
        {"lr": 64 / 45, "units": 1 / 12, "idle": 0},
    ),
    "product": Known(
        lambda a, b, c, idle: a * b + c / 4,
        dict.fromkeys(["a", "b", "c", "idle"], _SIGNED),
        {"a": 1 / 9, "b": 1 / 9, "c": 1 / 48, "idle": 0},
    ),
    "switch": Known(
        lambda way, a, b: (a if way == "up" else -a) + b / 2,
        {"way": {"choice": ["up", "down"]}, "a": _SIGNED, "b": _SIGNED},
        {"way": 1 / 3, "a": 1 / 3, "b": 1 / 12},
    ),
    "Ishigami": Known(
        lambda a, b, c, idle: math.sin(a) * (1 + c**4 / 10) + 7 * math.sin(b) ** 2,
        dict.fromkeys(["a", "b", "c", "idle"], _CIRCLE),
        {"a": (1 + math.pi**4 / 50) ** 2 / 2 + _A_WITH_C, "b": 49 / 8, "c": _A_WITH_C, "idle": 0},
    ),
}
