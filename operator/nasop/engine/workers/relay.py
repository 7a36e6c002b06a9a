"""Claims and reports on behalf of a user's program, from the lines that it prints."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress
from functools import partial
from typing import TypeVar

from nasop.engine.observe import RunContext
from nasop.engine.runtime import Exited, OutputParser, Running
from nasop.engine.state import Outdated
from nasop.engine.workers.reading import answer_for, latest_step, parse_off_loop, warn_of_lines
from nasop.engine.workers.service import WorkerService
from nasop.engine.workers.uploads import record_uploads
from nasop.protocol import Claim, Report, Task, Update, encode
from nasop.sidecar.answers import Answer
from nasop.store import StoreError, layout

T = TypeVar("T")

# However fast a program prints, it costs the journal ten batches a second.
REPORT_SPACING = 0.1
ANSWERED_SPACING = 0.02  # for one that waits for each answer
MAX_UNSENT = 10_000
UPLOADS_EVERY = 10.0  # how often the store is asked for new checkpoints


class Relay:
    def __init__(self, context: RunContext, service: WorkerService, worker: int) -> None:
        self._context = context
        self._service = service
        self._worker = worker
        self._unsent: list[Update] = []
        self._ended = asyncio.Event()

    async def run(self) -> None:
        """Returns when the program has ended and all that it printed is committed."""
        view = self._context.backend.observe().get(self._worker)
        if not isinstance(view, Running | Exited) or view.instance is None:
            return
        state, instance, started = self._context.state, view.instance, view.started
        if self._worker not in state.workers:
            return
        resumes = self._context.backend.has_saved_work(self._worker)
        parser = state.runtime.parser(resumes)
        assignment = await _until_committed(
            lambda: self._service.claim(
                self._worker,
                Claim(instance=instance, age=self._context.now() - started),
                resumes,
            )
        )
        if assignment:
            await self._read(instance, parser, assignment.tasks[0])
        self._context.observer.finish_reading(instance, parser.summary())

    async def _read(self, instance: str, parser: OutputParser, task: Task) -> None:
        sender: asyncio.Task[None] | None = None
        watcher = asyncio.create_task(self._watch_uploads(task.trial))
        try:
            async with aclosing(self._context.backend.output(self._worker, instance)) as output:
                async for lines in output:
                    self._context.observer.hear(instance)
                    updates = await parse_off_loop(parser, lines)
                    self._unsent += filter(None, updates)
                    warn_of_lines(self._context, task.trial, parser)
                    if sender and (sender.done() or len(self._unsent) > MAX_UNSENT):
                        await sender
                        sender = None
                    if self._unsent and sender is None:
                        sender = asyncio.create_task(self._send(task))
                    await asyncio.sleep(0)  # a flood must not starve the other trials
            self._ended.set()
            if sender:
                await sender
        finally:
            watcher.cancel()
            if sender:
                sender.cancel()

    async def _watch_uploads(self, trial: int) -> None:
        """So that old ones are removed while it runs. The last are found when it is collected."""
        context = self._context
        while context.state.runtime.keeps_checkpoints and context.backend.checkpoint_dir(trial):
            await asyncio.sleep(UPLOADS_EVERY)
            with suppress(StoreError):
                await record_uploads(context, trial)

    async def _answer(self, task: Task, updates: list[Update]) -> None:
        """Through the store and the sidecar, as the program has no token."""
        context, state = self._context, self._context.state
        if not state.runtime.awaits_answers:
            return
        action = answer_for(state, state.trials[task.trial])
        answer = Answer(worker=self._worker, step=latest_step(updates), action=action)
        with suppress(StoreError):  # the script then goes on, until it is signalled
            key = layout.answer_key(task.trial)
            await asyncio.to_thread(context.store.put, key, encode(answer))

    async def _send(self, task: Task) -> None:
        spacing = ANSWERED_SPACING if self._context.state.runtime.awaits_answers else REPORT_SPACING
        while self._unsent:
            report = Report(trial=task.trial, attempt=task.attempt, updates=self._unsent)
            self._unsent = []
            await _until_committed(partial(self._service.report, self._worker, report))
            await self._answer(task, report.updates)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._ended.wait(), spacing)


async def _until_committed(call: Callable[[], Awaitable[T]]) -> T:
    """What was read cannot always be read again, so it is held until the journal has it."""
    while True:
        try:
            return await call()
        except Outdated:
            continue
        except StoreError:
            await asyncio.sleep(1)
