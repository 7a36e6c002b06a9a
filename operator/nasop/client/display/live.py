"""Progress as a table that is drawn anew in its place: in a terminal, or in a notebook's cell."""

import io
import re
import time
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from nasop.api.status import Status
from nasop.client.display.formatting import as_text
from nasop.client.display.progress import Progress, in_one_line, indented, notes_on, progress_line
from nasop.client.display.tables import console, trial_table
from nasop.engine.state import State, TrialState
from nasop.results import StoredRun

MAX_ROWS = 16
MAX_FAILURES = 5
LINES_BESIDE_ROWS = 6  # the title, the header and a few notes
REDRAW_EVERY = 0.5
CPU_SHARE = 0.01  # a table that takes longer to draw is drawn less often
NOTEBOOK_WIDTH = 110


class _TableProgress(Progress):
    def __init__(self, name: str, since: float) -> None:
        super().__init__(name, since)
        self._due = 0.0

    def show(self, run: StoredRun, status: Status) -> None:
        if time.monotonic() >= self._due:
            began = time.thread_time()
            self._draw(run, status)
            rest = (time.thread_time() - began) / CPU_SHARE
            self._due = time.monotonic() + max(REDRAW_EVERY, rest)

    @abstractmethod
    def _draw(self, run: StoredRun, status: Status) -> None: ...

    def _table(self, run: StoredRun, status: Status, rows: int) -> Group:
        """The unfinished trials, and the leaders in the rows that are left."""
        state = run.state
        active = [state.trials[number] for number in sorted(state.active)][: rows // 2]
        finished = (state.trials[number] for number in state.finished)
        leaders = run.best_first(finished)[: rows - len(active)]
        title = Text.assemble(
            (self._name, "bold"), f"  {status.phase}  {progress_line(state, status)}"
        )
        return Group(title, trial_table(run, active + leaders, time.time()))

    def _failures(self, state: State) -> list[str]:
        """The commonest, each with its latest message. Those that end alike are one."""
        alike: dict[tuple[str, str], list[TrialState]] = defaultdict(list)
        for cause, numbers in sorted(state.failures.items()):
            for trial in (state.trials[number] for number in numbers):
                alike[cause, re.sub(r"[0-9]+", "", trial.message.rpartition("\n")[2])].append(trial)
        commonest = sorted(alike.values(), key=lambda found: -len(found))[:MAX_FAILURES]
        return [
            f"{len(found)} failed earlier as {last.cause}: {in_one_line(last.message)}"
            if self._is_earlier(last := found[-1])
            else f"{len(found)} failed as {last.cause}: {last.message}"
            for found in commonest
        ]


class TerminalProgress(_TableProgress):
    def __init__(self, name: str, since: float) -> None:
        super().__init__(name, since)
        self._console = console()
        self._live = Live(console=self._console, auto_refresh=False, transient=True)

    def close(self) -> None:
        self._live.stop()

    @property
    def _rows(self) -> int:
        return max(2, min(MAX_ROWS, self._console.height - LINES_BESIDE_ROWS))

    def _draw(self, run: StoredRun, status: Status) -> None:
        # The screen has no room for tracebacks until the end.
        failures = list(map(in_one_line, self._failures(run.state)))
        notes = [Text(as_text(note), "yellow") for note in _notes(status) + failures]
        self._live.start()
        self._live.update(Group(self._table(run, status, self._rows), *notes), refresh=True)

    def _show_last(self, run: StoredRun, status: Status) -> None:
        if run.state.trials:
            self._console.print(self._table(run, status, self._rows), "")
        for failure in self._failures(run.state) if status.phase != "Failed" else []:
            self._print(failure)


class NotebookProgress(_TableProgress):
    """One output of the cell, as plain text, which needs no widgets. `display` is IPython's."""

    def __init__(self, name: str, since: float, display: Callable[..., Any]) -> None:
        super().__init__(name, since)
        self._display = display
        self._output: Any = None

    def _draw(self, run: StoredRun, status: Status) -> None:
        self._replace(run, status, _notes(status))

    def _show_last(self, run: StoredRun, status: Status) -> None:
        self._replace(run, status, [])

    def _replace(self, run: StoredRun, status: Status, notes: list[str]) -> None:
        text = io.StringIO()
        page = Console(file=text, width=NOTEBOOK_WIDTH, color_system=None, force_jupyter=False)
        page.print(self._table(run, status, MAX_ROWS))
        text.writelines(f"\n{indented(note)}" for note in notes + self._failures(run.state))
        bundle = {"text/plain": text.getvalue()}
        if self._output is None:
            self._output = self._display(bundle, raw=True, display_id=True)
        else:
            self._output.update(bundle, raw=True)


def _notes(status: Status) -> list[str]:
    return notes_on(status) + [f"Warning: {warning}" for warning in status.warnings]
