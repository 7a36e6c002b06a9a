"""The end of a log, as text, also while it is being written."""

from collections.abc import Iterable, Iterator
from itertools import chain

from nasop.backends.local import WorkerFolder
from nasop.client.logs import trial_log
from nasop.client.source import StoreSource
from nasop.engine.state import NotFound
from nasop.engine.util import printable
from nasop.results import StoredRun
from nasop.store import FolderStore
from nasop.ui.live_run import LiveRun

MAX_BYTES = 200_000


class _LocalWorkers(StoreSource):
    """`nasop run` spools each worker's output in the run's folder."""

    def __init__(self, run: StoredRun) -> None:
        super().__init__(run.root, run.namespace)
        self._folder = run.store

    def live_output(self, name: str, worker: int, follow: bool) -> Iterator[bytes]:
        if isinstance(self._folder, FolderStore):
            chunks = WorkerFolder(self._folder.path, worker).output.read()
            yield from (chunk.data for chunk in chunks if chunk.data)


def log_of_search(live: LiveRun) -> dict[str, str]:
    with live.reading() as snapshot:
        return _end_of([snapshot.run.search_log()])


def log_of_trial(live: LiveRun, number: int, attempt: int | None) -> dict[str, str]:
    with live.reading() as snapshot:
        source = live.source if live.origin.store is None else _LocalWorkers(snapshot.run)
        chunks = trial_log(source, snapshot.run, number, attempt, follow=False)
        try:
            first = next(chunks)  # after which it needs the state no more
        except NotFound as error:
            if snapshot.run.trial(number).attempt and not attempt:
                return {"text": "", "note": "Nothing yet. It is stored when the attempt ends."}
            return {"text": "", "note": f"No log: {error}"}
    return _end_of(chain([first], chunks))


def _end_of(chunks: Iterable[bytes]) -> dict[str, str]:
    kept, size = bytearray(), 0
    for chunk in chunks:
        size += len(chunk)
        kept += chunk
        del kept[:-MAX_BYTES]
    # Of a progress bar, a terminal would show only the last state.
    lines = kept.decode(errors="replace").split("\n")[size > MAX_BYTES and b"\n" in kept :]
    text = "\n".join(printable(line.rstrip("\r").rpartition("\r")[2]) for line in lines)
    note = "This is the end of the log. `nasop logs` prints all of it." if size > MAX_BYTES else ""
    return {"text": text, "note": note}
