"""When a program printed each step, by which a save can be told to belong to one."""

from collections import deque
from itertools import pairwise

# A program saves just before it prints a step's score, or just after. That is, within this share
# of a step. Steps that are quicker than MIN_STEP are too close for the clocks to tell apart.
NEAR = 0.2
MIN_STEP = 0.25
MAX_STEPS = 1000
SUMMARY_LINES = 2  # that may hold the objective once the training is over


class Timeline:
    """Of one attempt. Its start, and a step that came after its trial's end, have no number."""

    def __init__(self, started: float | None = None) -> None:
        """Without `started`, its first steps were read by an earlier engine."""
        self._marks: deque[tuple[float, int | None]] = deque(maxlen=MAX_STEPS)
        self._overrun = 0
        if started is not None:
            self._marks.append((started, None))

    @property
    def has_overrun(self) -> bool:
        """Whether it trains on after its trial's end."""
        return self._overrun > SUMMARY_LINES

    def add(self, time: float, step: int | None) -> None:
        if len(self._marks) < 2 or time >= self._marks[-1][0]:
            self._overrun += step is None
            self._marks.append((time, step))

    def step_near(self, time: float) -> int | None:
        marks = list(self._marks)
        index = min(range(len(marks)), key=lambda i: abs(marks[i][0] - time), default=0)
        if index == 0:
            return None
        (printed, step), around = marks[index], marks[index - 1 : index + 2]
        shortest = min(later - earlier for (earlier, _), (later, _) in pairwise(around))
        is_near = shortest >= MIN_STEP and abs(printed - time) <= NEAR * shortest
        return step if is_near and [number for _, number in around].count(step) == 1 else None

    def last_step_if_before(self, time: float) -> int | None:
        """For what a program left at its end, unless it saved that well before its last step."""
        if len(self._marks) < 2:
            return None
        (earlier, other), (printed, step) = self._marks[-2], self._marks[-1]
        is_late = time >= printed - NEAR * (printed - earlier)
        is_late |= other is None and time >= earlier  # its only step
        return step if is_late and step != other else None
