"""A finished run of any size, written straight to a store. Its scores are made up."""

import asyncio
import math
import random
from contextlib import suppress

from nasop.api.spec import Spec
from nasop.engine.state import Outdated, StateStore
from nasop.engine.state import events as e
from nasop.engine.util import unmetered
from nasop.protocol import Cause

STEPS, SLOTS = 9, 50


def write_run(root, name, trials):
    spec = {
        "objectives": [{"metric": "loss", "direction": "minimize"}],
        "parameters": {
            "lr": {"logUniform": [1e-5, 1e-1]},
            "units": {"int": [8, 512]},
            "kind": {"choice": ["a", "b", "c"]},
        },
        "budget": {"trials": trials, "parallel": SLOTS},
        "trial": {"command": ["train"], "resources": {"gpu": 1}},
    }

    async def write():
        state_store, rng = (
            StateStore(root.child(f"default/{name}/1"), lambda: None, unmetered),
            random.Random(0),
        )
        with suppress(Outdated):  # which says that it has loaded
            await state_store.commit()
        applied = Spec.model_validate(spec).to_json()
        state_store.record(e.SpecApplied(at=0, spec=applied, owner="test", generation=1))
        for number in range(trials):
            state_store.record(*_events(number, rng))
            state_store.record(e.RunLogged(events=len(state_store.state.unlogged), size=1))
            if number % (trials // 25) == 0 or number == trials - 1:
                await state_store.commit()
        await state_store.close()

    asyncio.run(write())


def _events(n, rng):
    values = {
        "lr": 10 ** rng.uniform(-5, -1),
        "units": rng.randint(8, 512),
        "kind": rng.choice("abc"),
    }
    floor = (math.log10(values["lr"]) + 3) ** 2 / 4 + 20 / values["units"] + rng.random() / 10
    at, steps = n // SLOTS * 10.0 * (STEPS + 1), STEPS if floor < 0.4 else 3
    config = {"parameters": values}
    yield e.TrialCreated(at=at, trial=n, seed=n, decisions=values, parameters=values, config=config)
    yield e.WorkerLaunched(at=at, worker=n, trials=[n], gpus=1)
    yield e.AttemptStarted(at=at, trial=n, worker=n, instance=f"pod-{n}")
    for step in range(1, steps + 1):
        metrics = {"loss": floor + 1 / step, "accuracy": 1 / (1 + floor)}
        yield e.StepReported(at=at + 10 * step, trial=n, sequence=step, step=step, metrics=metrics)
    yield e.AttemptEnded(at=(at := at + 10 * steps), trial=n)
    if n % 40 == 39:
        yield e.TrialEnded(at=at, trial=n, outcome="Failed", cause=Cause.OUT_OF_MEMORY)
    else:
        yield e.TrialEnded(at=at, trial=n, outcome="Succeeded" if steps == STEPS else "Pruned")
    yield e.RecordsFiled(trial=n, steps=steps)
    yield e.WorkerEnded(worker=n)
