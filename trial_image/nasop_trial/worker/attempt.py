"""What a trainer sees of the worker."""

import contextlib
import os
import time
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import TypeVar

from nasop.protocol import SCRATCH_VARIABLE, Assignment, Histogram, Metrics, Start, Task, Update
from nasop.store import Store, StoreError, layout
from nasop.store.checkpoints import CheckpointWriter, fetch_temporarily
from nasop.store.files import explained
from nasop.store.manifests import DamagedCheckpoint
from nasop_trial.errors import Invalid
from nasop_trial.log import say
from nasop_trial.worker.background import Background
from nasop_trial.worker.process import Process
from nasop_trial.worker.reporter import Halt, Reporter

T = TypeVar("T")

# Seconds to wait for a store that is down: long when work is at stake, short when none is yet.
STORE_PATIENCE = 300.0
FIRST_WRITE_PATIENCE = 5.0
# Users' own tools read these from a trial's `checkpoint` URL.
NAMED_FILES = "model.safetensors", "checkpoint.json", "controller.json"


def _fetch(store: Store, checkpoint: str) -> TemporaryDirectory[str]:
    return fetch_temporarily(store, checkpoint, scratch=os.environ.get(SCRATCH_VARIABLE))


# The trials of a one-shot search all start from the same.
_fetch_shared = lru_cache(1)(_fetch)


class Halted(Exception):
    """Raised by a trainer that has obeyed `Attempt.halt`."""


class Attempt:
    """One attempt at one trial: its task, its checkpoints and its reports."""

    def __init__(
        self, process: Process, reporter: Reporter, root: Store, assignment: Assignment, task: Task
    ) -> None:
        self.assignment, self.task, self.reporter = assignment, task, reporter
        self._root, self.store = root, root.child(assignment.store.run)
        self.rank = process.rank(assignment)  # only rank 0 saves and reports
        # Until training starts there is nothing to save, so a halt need not wait for the trainer.
        self.training = False
        self.store_problem: str | None = None  # set while a call to the store is being retried
        self.has_ended = False
        self.error: Exception | None = None
        self.on_end: Callable[[], None] = lambda: None
        self._process = process
        self._sequence, self._is_saved = 0, False
        self._writer = CheckpointWriter(self.store, NAMED_FILES)
        self._upload: Background[None] | None = None

    def tick(self) -> None:
        """Shows that work gets done."""
        self.reporter.progress += 1

    def say(self, text: str) -> None:
        say(f"Trial {self.task.trial}: {text}" if len(self.assignment.tasks) > 1 else text)

    def warn(self, text: str) -> None:
        """Goes into the experiment's status with the next report."""
        say(text)
        self.reporter.warning = text

    def halt(self) -> Halt | None:
        return self.reporter.halt()

    def has_lost_a_rank(self) -> bool:
        """Of those that this process started."""
        return any(child.poll() is not None for child in self._process.children)

    def check_store(self) -> None:
        """Raises StoreError unless the store can be written."""
        key = f"{layout.trial_folder(self.task.trial)}/write-check-{self.task.attempt}"
        self._retry(lambda: self.store.put(key, b""), FIRST_WRITE_PATIENCE)
        with contextlib.suppress(StoreError):  # a worker needs no right to delete
            self.store.delete([key])

    def start_training(self, dataset: str, warnings: list[str]) -> None:
        """If the engine will not have the data with this digest, there is a halt."""
        self.reporter.startup = self._process.age
        if dataset != self._process.accepted_dataset:
            self.reporter.dataset_warnings = warnings
            self.reporter.send(dataset=dataset)
            self._process.accepted_dataset = None if self.halt() else dataset
        self.training = True

    def latest_checkpoint(self, read: Callable[[Path], T]) -> T | None:
        """What `read` makes of the files of the newest checkpoint that is whole."""
        for checkpoint in self.task.checkpoints:
            try:
                fetched = self._retry(partial(_fetch, self.store, checkpoint), STORE_PATIENCE)
            except DamagedCheckpoint as error:
                self.say(f"Skipping a damaged checkpoint: {error}")
            else:
                self.say(f"Resuming from {checkpoint}.")
                with fetched as folder:
                    return read(Path(folder))
        if self.task.checkpoints:
            self.say("No checkpoint is whole: starting from scratch.")
        return None

    def start_checkpoint(self, start: Start, read: Callable[[Path], T]) -> T | None:
        """None if it is optional and gone. Raises Invalid."""
        checkpoint = f"{start.run or self.assignment.store.run}/{start.checkpoint}"
        try:
            fetched = self._retry(partial(_fetch_shared, self._root, checkpoint), STORE_PATIENCE)
        except DamagedCheckpoint as error:
            if not start.is_optional:
                raise Invalid(f"there is nothing to start from: {error}") from None
            self.warn(f"A trial started from scratch, without its parent's weights: {error}")
            return None
        return read(Path(fetched.name))

    def save(self, write: Callable[[Path], None] | None) -> None:
        """Starts to upload what `write` puts into a folder. It counts once it is reported.

        With None, the next report comes without a checkpoint.
        """
        self.settle()
        self._sequence, self._is_saved = self._sequence + 1, write is not None
        if write is None:
            self._upload = Background(lambda: None)
            return
        checkpoint, scratch = self._latest_folder(), os.environ.get(SCRATCH_VARIABLE)

        def write_locally() -> TemporaryDirectory[str]:
            with explained("write", Path(scratch or gettempdir())):
                folder = TemporaryDirectory(prefix="nasop-", dir=scratch)
                write(Path(folder.name))
                return folder

        def upload(written: TemporaryDirectory[str]) -> None:
            with written as folder:
                send = partial(self._writer.save_folder, checkpoint, Path(folder))
                self._retry(send, STORE_PATIENCE)

        self._upload = Background(partial(upload, self._retry(write_locally, STORE_PATIENCE)))

    def report(
        self,
        step: int,
        metrics: Metrics,
        histograms: dict[str, Histogram],
        awaits_response: bool = True,
    ) -> None:
        """What was saved last is this step, or without metrics the work done since that step.

        It too goes on in the background, until `settle`.
        """
        upload, folder = self._upload, self._latest_folder()
        update = Update(
            sequence=self._sequence,
            step=step,
            metrics=metrics,
            checkpoint=folder if self._is_saved else None,
            histograms=histograms,
        )

        def send() -> None:
            if upload:
                upload.result()
                self.reporter.send(update, waits=awaits_response)

        self._upload = Background(send)

    def settle(self) -> None:
        """Waits for what is being saved, and for the response to it. Raises StoreError."""
        upload, self._upload = self._upload, None
        if upload:
            upload.result()

    def end(self, error: Exception | None = None) -> None:
        """Without an error, the task is complete."""
        try:
            self.settle()
        except StoreError as unsaved:
            error = unsaved
        self.abandon(error)

    def abandon(self, error: Exception | None) -> None:
        """Ends it without waiting for anything. The first ending holds."""
        if not self.has_ended:
            self.error, self.has_ended = error, True
            self.on_end()

    def _latest_folder(self) -> str:
        return layout.checkpoint_folder(self.task.trial, self.task.attempt, self._sequence)

    def _retry(self, call: Callable[[], T], patience: float) -> T:
        deadline, delay = time.monotonic() + patience, 0.25
        try:
            while True:
                try:
                    return call()
                except StoreError as error:
                    if time.monotonic() >= deadline:
                        raise
                    if str(error) != self.store_problem:
                        self.say(f"The store failed, trying again: {error}")
                    self.store_problem = str(error)
                self._process.waits += 1  # waiting for the store is no stall of any trial's
                self._process.sleep(min(delay, deadline - time.monotonic()), once_terminated=0.25)
                delay = min(2 * delay, 10.0)
        finally:
            self.store_problem = None
