"""The dataset that a worker keeps from one assignment to the next."""

from collections.abc import Callable, Iterator
from dataclasses import asdict
from typing import Any

from nasop.api.errors import validate
from nasop.api.spec import Data
from nasop.protocol import Assignment
from nasop.store import Store
from nasop_trial.data.dataset import Dataset, load_dataset

_loaded: list[tuple[dict[str, Any], Dataset]] = []


def cached_dataset(assignment: Assignment, tick: Callable[[], None] = lambda: None) -> Dataset:
    if not _loaded or _loaded[0][0] != assignment.data:
        data, address = validate(Data, assignment.data, "spec.data"), assignment.store
        dataset = load_dataset(data, tick, endpoint=address.endpoint, region=address.region)
        _loaded[:] = [(assignment.data, dataset)]
    return _loaded[0][1]


def inspect_dataset(assignment: Assignment, store: Store) -> Iterator[dict[str, Any]]:
    """The `inspect` kind of assignment: what the engine must know of the data to size networks."""
    yield asdict(cached_dataset(assignment).info)
