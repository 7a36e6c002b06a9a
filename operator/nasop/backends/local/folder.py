"""What is kept on disk of a worker, so that the next `nasop run` can adopt it."""

import io
import os
import shutil
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import lock_descriptor

from nasop.backends.local import keeper
from nasop.backends.local.spool import Spool
from nasop.engine.runtime import Exited
from nasop.protocol import SidecarConfig, decode, encode
from nasop.store import layout
from nasop.store.files import write_file


@dataclass(frozen=True, kw_only=True)
class Record:
    instance: str
    started: float
    is_program: bool
    had_saved_work: bool
    sidecar: SidecarConfig | None
    exited: Exited | None = None  # once all that it left is read and uploaded

    @property
    def reads_files(self) -> bool:
        return bool(self.sidecar and self.sidecar.reads_metrics)


class WorkerFolder:
    def __init__(self, home: Path, worker: int) -> None:
        self.worker = worker
        self.path = home / layout.LOCAL_WORKERS / str(worker)
        self.output = Spool(self.path / keeper.OUTPUT)  # which the keeper writes
        self.metrics = Spool(self.path / "metrics")  # the lines of its metrics files

    def open_lock(self) -> int:
        """A descriptor, which the keeper holds locked for as long as anything of it runs."""
        self.path.mkdir(parents=True, exist_ok=True)
        return os.open(self.path / "lock", os.O_RDWR | os.O_CREAT, 0o666)

    def is_in_use(self) -> bool:
        try:
            descriptor = self.open_lock()
        except OSError:
            return False
        try:
            return not try_lock(descriptor)
        finally:
            os.close(descriptor)

    def write(self, record: Record) -> None:
        write_file(self.path / "record.json", io.BytesIO(encode(record)))

    def read(self) -> Record | None:
        with suppress(OSError, ValueError):
            return decode(Record, (self.path / "record.json").read_bytes())
        return None

    def read_exit(self, record: Record) -> Exited:
        """As the keeper left it."""
        instance, started = record.instance, record.started
        with suppress(OSError, ValueError):
            code, was_stopped, ended = keeper.read_exit(self.path)
            if was_stopped:
                return Exited(
                    instance=instance, started=started, ended=ended, how="stopped", code=code
                )
            return Exited(instance=instance, started=started, ended=ended, how="exited", code=code)
        ended = max([started, *(chunk.time / 1e9 for chunk in self.output.read())])
        message = "It was killed along with `nasop run`."
        return Exited(
            instance=instance, started=started, ended=ended, how="disrupted", message=message
        )

    def remove(self) -> None:
        with suppress(OSError):  # first, so that half a folder is never adopted
            (self.path / "record.json").unlink()
        shutil.rmtree(self.path, ignore_errors=True)


def left_behind(home: Path) -> list[WorkerFolder]:
    names = (path.name for path in (home / layout.LOCAL_WORKERS).glob("*"))
    return [WorkerFolder(home, int(name)) for name in names if name.isdecimal()]


def discard_workers(home: Path) -> None:
    """Those of a run that has been deleted. It waits for their end."""
    for folder in left_behind(home):
        while folder.is_in_use():
            time.sleep(0.1)
        folder.remove()


def try_lock(descriptor: int) -> bool:
    try:
        return lock_descriptor(descriptor, blocking=False)
    except OSError:
        return True  # some file systems have no such locks
