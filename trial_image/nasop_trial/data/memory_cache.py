"""The dataset that a worker keeps from one assignment to the next."""

from collections.abc import Callable

from nasop.api.errors import validate
from nasop.api.spec import Data
from nasop.protocol import Assignment, Task
from nasop.store import Store, layout
from nasop_trial.data.dataset import Dataset, Unsplit, access_for


class _Loaded:
    def __init__(self, assignment: Assignment, run: Store, tick: Callable[[], None]) -> None:
        self._data = data = validate(Data, assignment.data, "spec.data")
        address, tokenizer = assignment.store, run.get(layout.TOKENIZER) if data.text else None
        access = access_for(tick, address.endpoint, address.region, run)
        whole = Unsplit(
            data, access, tokenizer.decode() if tokenizer else None, assignment.class_metrics
        )
        # A fold is a copy of the data, so as few as possible are kept.
        self._whole: Unsplit | None = whole if data.folds else None
        self._folds = {} if data.folds else {0: whole.dataset()}

    def dataset(self, assignment: Assignment, task: Task | None) -> Dataset:
        fold = self._data.fold_of(task.repeat if task else 0)
        if self._whole and fold not in self._folds:
            needed = {self._data.fold_of(each.repeat) for each in assignment.tasks}
            self._folds = {number: self._folds[number] for number in needed & self._folds.keys()}
            self._folds[fold] = self._whole.dataset(fold)
        return self._folds[fold]


_loaded: list[tuple[object, _Loaded]] = []


def cached_dataset(
    assignment: Assignment,
    run: Store,
    tick: Callable[[], None] = lambda: None,
    task: Task | None = None,
) -> Dataset:
    """As it is split for the task's fold."""
    key = assignment.data, assignment.class_metrics
    if not _loaded or _loaded[0][0] != key:
        _loaded[:] = [(key, _Loaded(assignment, run, tick))]
    return _loaded[0][1].dataset(assignment, task)
