"""Small specs. Both score `val_accuracy`, and take any field of a spec as a keyword."""

import asyncio

from nasop.api.spec import Spec
from nasop.engine.validation import check_spec
from nasop.protocol import Cause, Ending

SCORE = "val_accuracy"
CRASH = Ending(result="failed", cause=Cause.CRASHED, message="It broke.")
# Its shape is unknown until an auxiliary task has read it, and it has a test set.
TABLE = {"path": "/data/train.csv", "target": "y", "test": "/data/test.csv"}
TABLE_INFO = {"shape": [4], "outputs": 10, "task": "classification", "has_test": True}


def objective(**fields):
    return [{"metric": SCORE, "direction": "maximize", **fields}]


def builtin(**fields):
    model = {"layers": [{"flatten": {}}, {"dense": {"units": 10}}]}
    training = {"epochs": 3, "optimizer": {"name": "Adam", "lr": {"uniform": [0.001, 0.1]}}}
    return _spec({"model": model, "data": {"name": "digits"}, "training": training} | fields)


def program(**fields):
    trial = {"command": ["train"], **fields.pop("trial", {})}
    return _spec({"parameters": {"x": {"uniform": [0, 1]}}, "trial": trial} | fields)


def _spec(fields):
    search = {"algorithm": "random"} | fields.get("search", {})
    defaults = {"objectives": objective(), "budget": {"trials": 1}}
    spec = Spec.model_validate(defaults | fields | {"search": search})
    check_spec(spec)
    return spec


def curves(*rows):
    """Metrics from one row of steps for each trial. A bare value is the score."""

    def metrics(trial, step):
        value = rows[trial][step - 1]
        return value if isinstance(value, dict | Ending) else {SCORE: value}

    return metrics


def scores(trial):
    """Its curve, with the score as it was reported."""
    return [(step, -point[0]) for step, point in trial.curve]


def prints(*lines, code=0, gap=0.5):
    """A program that prints these lines, `gap` seconds apart."""

    async def program(sim, pod):
        for line in lines:
            await asyncio.sleep(gap)
            pod.print(line)
        return code

    return program
