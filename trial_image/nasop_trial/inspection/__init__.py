"""The `inspect` kind of assignment: what the engine must know before it can propose networks."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from nasop.protocol import Assignment
from nasop.store import Store
from nasop_trial.data import cached_dataset


def inspect(assignment: Assignment, store: Store) -> Iterator[dict[str, Any]]:
    if not assignment.survey:
        yield asdict(cached_dataset(assignment, store).info)
        return
    from nasop_trial.inspection.modules import inspect_module  # only this needs torch

    data, module = inspect_module(assignment, store)
    yield asdict(data) | {"module": asdict(module)}
