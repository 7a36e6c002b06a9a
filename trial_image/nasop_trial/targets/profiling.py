"""The assignments that run on the target: `profile` before a search, and `time` after it."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from itertools import chain
from typing import Any

import torch
from pydantic import TypeAdapter

from nasop.api.datasets import DatasetInfo
from nasop.api.hardware import Hardware
from nasop.api.spec import Spec
from nasop.cost.primitives import Primitive
from nasop.cost.survey import Drawn, draw_networks, list_primitives
from nasop.cost.table import OVERHEAD, Table, TimedNetwork, read_table, setup_of
from nasop.network import Graph, ModuleInfo, build_graph
from nasop.network.pruning import pruned
from nasop.protocol import Assignment, Timing
from nasop.store import Store, StoreError, layout
from nasop_trial.errors import Invalid
from nasop_trial.log import say
from nasop_trial.model import factory_of, load_model
from nasop_trial.targets import subjects
from nasop_trial.targets.base import Target
from nasop_trial.targets.registry import make_target
from nasop_trial.targets.timing import Stopwatch, Subject

STORE_PATIENCE = 300.0
DRIFT_ROUNDS = 20
_NOTHING = Primitive(build_graph({"layers": [{"flatten": {}}]}, (1,)).nodes)


def profile(assignment: Assignment, store: Store) -> Iterator[dict[str, Any]]:
    """Goes on with the run's latency table, and gives its progress after each chunk."""
    spec, hardware, data, target = _prepare(assignment)
    module = TypeAdapter(ModuleInfo).validate_python(assignment.survey.get("module", {}))
    if not (drawn := draw_networks(spec, data, hardware.networks, module=module)):
        raise Invalid("No network that was drawn is possible and within spec.constraints.")
    listed = list_primitives(spec, data, drawn)[: hardware.primitives]
    primitives = {OVERHEAD: _NOTHING} | {each.key: each for each in listed} if listed else {}
    table = Table(setup=setup_of(hardware), data=data, device=target.device())
    table = table if assignment.survey.get("afresh") else _begun(store, table)
    total, size = len(primitives) + len(drawn), hardware.batch_size
    middling = sorted(drawn, key=_work)[len(drawn) // 2].model
    reference = (
        subjects.untrained("the reference network", middling, data, size) if target.drifts else None
    )
    watch = Stopwatch(target, hardware.rounds, reference, table.pace)

    def progress() -> dict[str, Any]:
        table.set_pace(watch.usual_pace)
        watch.pace = table.pace
        timed = len(table.primitives) + len(table.networks)
        table.complete = timed == total
        _save(store, table)
        say(f"Timed {timed} of {total} networks on {table.device}.")
        return {"timed": timed, "total": total}

    yield progress()
    keys = [key for key in primitives if key not in table.primitives]
    pieces = (subjects.bare(f"the primitive {k}", primitives[k].network(), size) for k in keys)
    for timings in watch.time(pieces):
        for timing in timings:
            key = next(key for key in keys if key not in table.primitives)
            table.primitives[key] = _own_part(timing, table, primitives[key])
        yield progress()
    left = range(len(table.networks), len(drawn))
    wholes = (subjects.untrained(f"network {i}", drawn[i].model, data, size) for i in left)
    for timings in watch.time(wholes):
        for (model, network), timing in zip(drawn[len(table.networks) :], timings, strict=False):
            amounts = {} if isinstance(network, Graph) else network.amounts
            table.networks.append(TimedNetwork(model, timing, amounts))
        yield progress()


def time_finalists(assignment: Assignment, store: Store) -> Iterator[dict[str, Any]]:
    _, hardware, data, target = _prepare(assignment)

    def finalists() -> Iterator[Subject]:
        for task in assignment.tasks:
            title, size = f"trial {task.trial}", hardware.batch_size
            if task.checkpoints:
                model = load_model(store, task.checkpoints[0], factory_of(task.config["model"]))
                yield subjects.trained(title, model, size)
            else:
                yield subjects.untrained(title, task.config["model"], data, size)

    # With no reference network to go by, a device that drifts has to be watched for longer.
    watch = Stopwatch(target, hardware.rounds * (DRIFT_ROUNDS if target.drifts else 1))
    timings = chain.from_iterable(watch.time(finalists()))
    yield {str(t.trial): asdict(each) for t, each in zip(assignment.tasks, timings, strict=True)}


def _prepare(assignment: Assignment) -> tuple[Spec, Hardware, DatasetInfo, Target]:
    spec = Spec.model_validate(assignment.survey["spec"])
    assert spec.hardware
    torch.set_num_threads(1)  # idle ones would spin beside what is timed
    data = TypeAdapter(DatasetInfo).validate_python(assignment.survey["data"])
    return spec, spec.hardware, data, make_target(spec.hardware)


def _work(drawn: Drawn) -> int:
    return (pruned(drawn.graph) if isinstance(drawn.graph, Graph) else drawn.graph).flops


def _own_part(timing: Timing, table: Table, primitive: Primitive) -> Timing:
    if not (overhead := table.primitives.get(OVERHEAD)):
        return timing
    own = Timing(max(0.0, timing.milliseconds - overhead.milliseconds), timing.spread)
    return own.times(1 / primitive.copies)


def _begun(store: Store, fresh: Table) -> Table:
    with suppress(ValueError):
        table = read_table(store.get(layout.LATENCY_TABLE) or b"")
        if (table.setup, table.device) == (fresh.setup, fresh.device):
            return table
        say(f"Starting again, as the timings so far are of {table.device}.")
    return fresh


def _save(store: Store, table: Table) -> None:
    deadline = time.monotonic() + STORE_PATIENCE
    while True:
        try:
            return store.put(layout.LATENCY_TABLE, table.to_bytes())
        except StoreError as error:
            if time.monotonic() > deadline:
                raise
            say(f"Cannot save the table, trying again: {error}")
            time.sleep(5)
