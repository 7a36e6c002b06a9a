"""Assignments as rows of numbers, so that a searcher can handle thousands at once."""

from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np

from nasop.search.axis import Axis, Floats
from nasop.space import Candidate, Decision, DrawError, Space

_MAX_STRUCTURES = 20_000


@dataclass
class _TreeNode:
    """The values of the gates so far lead either to a further gate, or to the active columns."""

    gate: int | None = None
    branches: dict[float, "_TreeNode"] = field(default_factory=dict)
    active: list[int] | None = None


class Encoding:
    """A row has a column for each decision path, which is NaN where that decision is inactive.

    Columns are added as paths turn up, so rows that were made earlier may need `widen`.
    """

    def __init__(self, space: Space) -> None:
        self.axes: list[Axis] = []
        self._space = space
        self._columns: dict[str, int] = {}
        self._structures = _TreeNode()
        self._structure_count = 0
        self._has_drawn = False

    def column(self, decision: Decision) -> int:
        if decision.path not in self._columns:
            self._columns[decision.path] = len(self.axes)
            self.axes.append(Axis(decision))
        return self._columns[decision.path]

    @property
    def gates(self) -> list[int]:
        """The columns that settle which others are active."""
        return [i for i, axis in enumerate(self.axes) if axis.decision.field in self._space.gates]

    def axis(self, decision: Decision) -> Axis:
        return self.axes[self.column(decision)]

    def encode(self, decisions: dict[str, Any]) -> Floats:
        if not decisions.keys() <= self._columns.keys():
            self._space.resolve(lambda decision: decisions[self.axis(decision).decision.path])
        row = np.full(len(self.axes), np.nan)
        for path, value in decisions.items():
            column = self._columns[path]
            row[column] = self.axes[column].encode(value)
        return row

    def place(self, decisions: dict[str, Any]) -> Floats:
        """As `encode`, for values of another space. It leaves out what has no column or place."""
        row = np.full(len(self.axes), np.nan)
        for path in decisions.keys() & self._columns.keys():
            row[self._columns[path]] = self.axes[self._columns[path]].place(decisions[path])
        return row

    def row_of(self, decisions: dict[str, Any], fits: bool) -> Floats:
        """Of one of the run's own configs, which an edit may have left outside the space."""
        if fits:
            return self.encode(decisions)
        if not self._has_drawn:  # `place` finds no columns by itself
            self.draw(50, np.random.default_rng(0))
            self._has_drawn = True
        return self.place(decisions)

    def decode(self, row: Floats, rng: np.random.Generator) -> Candidate:
        """What the row leaves open is drawn. Raises DrawError."""

        def choose(decision: Decision) -> Any:
            column = self.column(decision)
            if column < len(row) and not np.isnan(row[column]):
                return self.axes[column].decode(row[column])
            return decision.quantile(rng.random())

        return self._space.resolve(choose)

    def widen(self, rows: Floats) -> Floats:
        missing = len(self.axes) - rows.shape[1]
        return np.pad(rows, ((0, 0), (0, missing)), constant_values=np.nan) if missing else rows

    def nearest(self, rows: Floats) -> Floats:
        """Rows from `place`, moved to values of this space."""
        rows = self.widen(rows).copy()
        for column, axis in zip(rows.T, self.axes, strict=True):
            if axis.is_ordered:
                known = ~np.isnan(column)
                column[known] = axis.at(np.clip(column[known], 0, 1))
        return rows

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        return self.complete(np.empty((count, 0)), rng)

    def mutate(self, rows: Floats, rng: np.random.Generator) -> Floats:
        """Each row with one active decision changed."""
        rows = self.widen(rows).copy()
        can_change = ~np.isnan(rows) & np.array([axis.size != 1 for axis in self.axes], bool)
        if not self.axes:
            return self.complete(rows, rng)
        chosen = (rng.random(rows.shape) * can_change).argmax(axis=1)
        for column in sorted(set(chosen.tolist())):
            among = np.flatnonzero((chosen == column) & can_change[:, column])
            rows[among, column] = self.axes[column].step(rows[among, column], rng)
        return self.complete(rows, rng)

    def complete(self, rows: Floats, rng: np.random.Generator) -> Floats:
        """Draws the decisions that have become active, and blanks those that no longer are."""
        rows = self._fill(rows, rng)
        if self.axes and not self._space.gates:
            return rows
        actives: list[list[int]] = []
        while len(actives) < len(rows):
            active = self._active(rows[len(actives)], rng)
            if rows.shape[1] == len(self.axes):
                actives.append(active)
            else:  # a new column, which may be a gate itself
                rows = self._fill(rows, rng)
        is_active = np.zeros(rows.shape, bool)
        owners = np.repeat(np.arange(len(rows)), list(map(len, actives)))
        is_active[owners, np.fromiter(chain.from_iterable(actives), int)] = True
        return np.where(is_active, rows, np.nan)

    def _fill(self, rows: Floats, rng: np.random.Generator) -> Floats:
        rows = self.widen(rows).copy()
        for column in np.flatnonzero(np.isnan(rows).any(axis=0)):
            blank = np.isnan(rows[:, column])
            rows[blank, column] = self.axes[column].at(rng.random(blank.sum()))
        return rows

    def _active(self, row: Floats, rng: np.random.Generator) -> list[int]:
        """Resolving is slow, so it is done once for each structure."""
        node: _TreeNode | None = self._structures
        while node and node.gate is not None:
            node = node.branches.get(row.item(node.gate))
        if node and node.active is not None:
            return node.active
        try:
            active = [self._columns[path] for path in self.decode(row, rng).decisions]
        except DrawError:
            return list(range(len(row)))  # whoever decodes it will meet the same error
        if len(row) == len(self.axes):
            self._remember(row, active)
        return active

    def _remember(self, row: Floats, active: list[int]) -> None:
        self._structure_count += 1
        if self._structure_count % _MAX_STRUCTURES == 0:
            self._structures = _TreeNode()
        node = self._structures
        for column in active:
            if self.axes[column].decision.field in self._space.gates:
                node.gate = column
                node = node.branches.setdefault(row[column], _TreeNode())
        node.active = active
