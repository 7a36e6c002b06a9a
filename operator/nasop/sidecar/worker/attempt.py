"""One attempt of a program that a launcher runs, from its folders to its last report."""

import logging
import os
import shutil
import signal
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from nasop.launcher.channel import Channel
from nasop.protocol import EXIT_INTERRUPTED, Assignment, Exit, Output, OutputResponse, Task
from nasop.protocol.client import EngineClient
from nasop.records.lines import WholeLines
from nasop.sidecar.answers import leave_answer
from nasop.sidecar.config import MAX_LOG_BYTES, SDK_FOLDER, WorkerConfig, seen_from
from nasop.sidecar.kernel import oom_kills
from nasop.sidecar.loop import Sidecar, in_thread
from nasop.sidecar.saver import REST
from nasop.sidecar.worker.processes import Command, LauncherLost, Processes
from nasop.sidecar.worker.ranks import Group, commands_of
from nasop.sidecar.worker.rendezvous import Rendezvous
from nasop.sidecar.worker.reporter import Reporter
from nasop.sidecar.worker.slots import Launcher
from nasop.store import Store, StoreError, layout

EXIT_KILLED = 128 + signal.SIGKILL
_TAIL_BYTES = 8000
_EVERY_STEP = 2**62

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Worker:
    """What all of a worker's attempts work with."""

    config: WorkerConfig
    client: EngineClient
    launcher: Launcher
    root: Store
    run: Store
    pod: int  # only the first of a trial's pods saves and reports
    env: dict[str, str]  # that its launcher lacks


class Attempt:
    def __init__(
        self, worker: Worker, assignment: Assignment, task: Task, slots: list[Channel]
    ) -> None:
        assert task.program
        self._worker, self._assignment, self._task, self._program = (
            worker,
            assignment,
            task,
            task.program,
        )
        self._config = replace(seen_from(worker.config.view, task.program.sidecar), answers=False)
        self._sidecar, self._slots = Sidecar(self._config), slots
        self._rendezvous = Rendezvous(worker.run, task, assignment.pods)
        self._terminating, self._ended = worker.launcher.terminating, threading.Event()
        stores = worker.run, worker.root
        self._reporter = Reporter(
            worker.client, stores, self._terminating, self._status, self._obey
        )
        self._processes: Processes | None = None
        self._began, self._resumes = time.monotonic(), False
        self._log, self._lines, self._size = bytearray(), WholeLines(), 0
        self._stopping = threading.Lock()  # taken once, and never given back
        self._is_ordered = self._was_signalled = False  # to stop, by the engine
        self._answered, self._warning, self._rank_failure = 0, "", ""
        self.status = 0  # for the worker to exit with
        self.can_go_on = False

    def run(self) -> None:
        with tempfile.TemporaryDirectory(dir=self._worker.config.scratch) as scratch:
            try:
                commands, end = self._prepare(Path(scratch)), None
            except (StoreError, OSError) as error:
                commands, end = [], Exit(how="unstarted", message=f"It cannot be prepared: {error}")
            if self._worker.pod:
                self._follow(end or self._run(commands))
            else:
                self._lead(commands, end)
        for folder in self._folders() if not self._warning else []:
            shutil.rmtree(folder, ignore_errors=True)

    def stop(self) -> None:
        """Once no save would be cut short. Safe from any thread."""
        if self._processes and self._stopping.acquire(blocking=False):
            in_thread(self._stop, self._processes)

    def _lead(self, commands: list[Command], end: Exit | None) -> None:
        is_answered = self._program.sidecar.answers
        reporting = in_thread(self._reporter.run, self._assignment.allowance, is_answered)
        if end := end or self._run(commands):
            tail = self._log[-_TAIL_BYTES:].decode(errors="replace") if end.code else ""
            end = replace(end, warning=self._warning, tail=tail, has_log=self._store_log())
        self._rendezvous.close()
        self._reporter.finish(end)
        reporting.join()
        self.can_go_on = bool(end and end.has_log and self._reporter.was_heard)
        self.status = EXIT_KILLED if end is None else EXIT_INTERRUPTED * (end.how == "disrupted")

    def _follow(self, end: Exit | None) -> None:
        if end and end.how in ("stopped", "disrupted"):
            self.status = EXIT_INTERRUPTED
        elif not end or end.code != 0:
            self.status = (end and end.code) or EXIT_KILLED
            words = (end and end.message) or self._log[-600:].decode(errors="replace")
            self._rendezvous.tell_failure(f"Pod {self._worker.pod} of the trial failed: {words}")

    def _folders(self) -> list[Path]:
        output = self._worker.config.view + self._program.output_dir
        return [Path(folder) for folder in (output, self._config.checkpoint_dir) if folder]

    def _prepare(self, scratch: Path) -> list[Command]:
        config, worker, assignment = self._config, self._worker, self._assignment
        metrics = config.events_dir or (config.metrics_file and Path(config.metrics_file).parent)
        for folder in self._folders():
            shutil.rmtree(folder, ignore_errors=True)
        for folder in [*self._folders(), *([Path(metrics)] if metrics else [])]:
            if not folder.is_dir():
                folder.mkdir(parents=True, exist_ok=True)
                if worker.config.view:  # the program may be another user
                    folder.chmod(0o777)
        self._resumes = self._sidecar.prepare(lambda: worker.run, scratch)
        devices = _devices(worker, assignment)
        env = worker.env | self._program.env
        if self._program.gpu is not None and devices:
            env["CUDA_VISIBLE_DEVICES"] = devices[self._program.gpu % len(devices)]
        command = Command(self._program.command, env)
        if assignment.ranks == 1:
            return [command]
        host, port = (
            self._rendezvous.join(self._terminating) if worker.pod else self._rendezvous.open()
        )
        size = {"ranks": assignment.ranks, "pods": assignment.pods, "pod": worker.pod}
        return commands_of(command, Group(**size, has_gpus=bool(devices), host=host, port=port))

    def _run(self, commands: list[Command]) -> Exit | None:
        """None if the launcher has died."""
        processes, kills = Processes(self._slots[: len(commands)]), oom_kills()
        attendant = None if self._worker.pod else in_thread(self._attend, processes)

        def on_start() -> None:
            self._processes = processes
            if self._terminating.is_set() or self._is_ordered:
                self.stop()

        try:
            code = processes.run(commands, self._program.grace, on_start, self._take_output)
            end = self._exit(code, is_out_of_memory=code == EXIT_KILLED and oom_kills() > kills)
        except LauncherLost:
            end = None
        self._ended.set()
        if attendant:
            attendant.join()
        if end and (end.how, end.code) == ("exited", 0):  # or else `loss=0.1` may be half a line
            self._report(self._lines.finish())
            self._take_file_lines(self._sidecar.last_line())
        if end and self._reporter.has_dropped:
            return Exit(how="disrupted", message="Its output could not be delivered.")
        return end

    def _exit(self, code: int, is_out_of_memory: bool) -> Exit:
        was_cut_short = self._was_signalled or code != 0
        if self._is_ordered and was_cut_short:
            return Exit(how="stopped", code=code)
        if self._terminating.is_set() and was_cut_short and not self._rank_failure:
            return Exit(how="disrupted", code=code, message="The worker was told to stop.")
        if is_out_of_memory:
            return Exit(how="out of memory", code=code)
        if self._assignment.ranks > 1 and was_cut_short:  # a lost rank makes the others fail too
            return Exit(
                how="killed", code=code, message=self._rank_failure or self._rendezvous.failure()
            )
        return Exit(how="exited", code=code)

    def _attend(self, processes: Processes) -> None:
        self._warning = self._sidecar.run(
            self._ended.wait, lambda: processes.is_running, self._take_file_lines, log.warning
        )

    def _stop(self, processes: Processes) -> None:
        if self._worker.pod:  # the first pod may need its ranks for a save
            self._ended.wait(min(3 * REST, self._config.patience))
        else:
            self._rank_failure = self._rendezvous.failure()
            self._sidecar.wait_for_save()
        self._was_signalled = processes.is_running
        processes.stop()

    def _take_output(self, process: int, data: bytes) -> None:
        self._worker.launcher.log(data)
        self._log += data
        del self._log[:-MAX_LOG_BYTES]
        if process == 0 and not self._config.reads_metrics:
            self._size += len(data)
            self._report(self._lines.feed(data))

    def _take_file_lines(self, lines: list[bytes]) -> None:
        self._size += len(lines)
        for line in lines:
            self._report(line + b"\n")

    def _report(self, lines: bytes) -> None:
        if lines and not self._worker.pod:
            self._reporter.add(lines)

    def _status(self) -> Output:
        return Output(
            trial=self._task.trial,
            attempt=self._task.attempt,
            size=self._size,
            resumes=self._resumes,
            uploads=self._sidecar.uploads,
            age=time.monotonic() - self._began,
        )

    def _obey(self, response: OutputResponse) -> None:
        self._is_ordered |= response.stop
        step = response.step if response.answer == "continue" else _EVERY_STEP
        if self._config.sdk and self._config.checkpoint_dir and step > self._answered:
            with suppress(OSError):  # the script then goes on, until it is signalled
                leave_answer(Path(self._config.checkpoint_dir, SDK_FOLDER), step, response.answer)
                self._answered = step
        if response.stop:
            self.stop()

    def _store_log(self) -> bool:
        with suppress(StoreError):  # then the engine stores it, once the worker has gone
            key = layout.log_key(self._task.trial, self._task.attempt)
            self._worker.run.put(key, bytes(self._log))
            return True
        return False


def _devices(worker: Worker, assignment: Assignment) -> list[str]:
    """A container numbers its GPUs from 0. Under `nasop run`, the worker is told its own."""
    if worker.config.view:
        return [str(index) for index in range(round(assignment.gpus / assignment.pods))]
    return list(filter(None, os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")))
