"""The dataset that a worker keeps from one assignment to the next."""

from collections.abc import Callable
from typing import Any

from nasop.api.errors import validate
from nasop.api.spec import Data
from nasop.protocol import Assignment
from nasop.store import Store, layout
from nasop_trial.data.dataset import Dataset, load_dataset

_loaded: list[tuple[dict[str, Any], Dataset]] = []


def cached_dataset(
    assignment: Assignment, run: Store, tick: Callable[[], None] = lambda: None
) -> Dataset:
    if not _loaded or _loaded[0][0] != assignment.data:
        data, address = validate(Data, assignment.data, "spec.data"), assignment.store
        tokenizer = run.get(layout.TOKENIZER) if data.text else None
        dataset = load_dataset(
            data,
            tick,
            endpoint=address.endpoint,
            region=address.region,
            tokenizer=tokenizer.decode() if tokenizer else None,
            run=run,
        )
        _loaded[:] = [(assignment.data, dataset)]
    return _loaded[0][1]
