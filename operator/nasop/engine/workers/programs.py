"""Takes the output and the exit of each program that a launcher runs, as its sidecar sends them."""

import asyncio
import base64
from dataclasses import dataclass, field

from nasop.engine.observe import RunContext, end_of_saving
from nasop.engine.runtime import Exited, OutputParser
from nasop.engine.state import Outdated, TrialState
from nasop.engine.state import events as e
from nasop.engine.suggest import SchedulerDriver
from nasop.engine.util import last_lines, printable
from nasop.engine.workers.assignments import response_for
from nasop.engine.workers.exits import record_exit
from nasop.engine.workers.reading import answer_for, latest_step, parse_off_loop, warn_of_lines
from nasop.engine.workers.reports import ReportHandler
from nasop.engine.workers.uploads import record_uploads
from nasop.protocol import Chunk, Exit, Output, OutputResponse
from nasop.records.lines import LineSplitter
from nasop.store import layout

_STOP = OutputResponse(stop=True, answer="stop")


@dataclass
class _Reading:
    """How far an attempt's output is read. It holds only for the state that it was read into."""

    trial: TrialState
    attempt: int
    parser: OutputParser
    time: int = 0  # of the last chunk
    step: int = 0
    size: int = 0
    uploads: int = 0
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)  # a repeat may overtake


class ProgramOutputs:
    def __init__(self, context: RunContext, scheduler: SchedulerDriver) -> None:
        self._context, self._scheduler = context, scheduler
        self._readings: dict[int, _Reading] = {}  # by trial

    async def take(self, trial: TrialState, output: Output, at: float) -> OutputResponse:
        """Of its open attempt. Whatever it repeats is dropped. Raises Outdated or StoreError."""
        context, reading = self._context, self._reading_of(trial, output)
        async with reading.lock:
            if output.after > reading.time:
                return OutputResponse(resend=True)
            chunks = [chunk for chunk in output.chunks if chunk.time > reading.time]
            lines = [line for chunk in chunks for line in _lines(chunk)]
            context.backend.note_output(lines, output.resumes)
            try:
                updates = list(filter(None, await parse_off_loop(reading.parser, lines)))
            except asyncio.CancelledError:  # the parser is now ahead of the state
                self._readings.pop(trial.number, None)
                raise
            if not self._is_open(reading):
                return _STOP
            reading.time = chunks[-1].time if chunks else reading.time
            reading.step = max(reading.step, latest_step(updates))
            if output.size > reading.size:
                reading.size, context.observer.printed[trial.number] = output.size, context.now()
            warn_of_lines(context, trial.number, reading.parser)
            ReportHandler(context, self._scheduler, trial, at).take_updates(updates)
            if output.exit:
                await self._end(reading, output, output.exit, at)
                return _STOP
            if output.uploads > reading.uploads:
                await record_uploads(context, trial.number)
                reading.uploads = output.uploads
            return self._response(reading) if self._is_open(reading) else _STOP

    def _reading_of(self, trial: TrialState, output: Output) -> _Reading:
        known, state = self._readings.get(trial.number), self._context.state
        if known and known.trial is trial and known.attempt == output.attempt:
            return known
        assert trial.attempt
        if trial.attempt.after_step and not (output.resumes or trial.attempt.sequence):
            self._context.record(e.NothingRestored(trial=trial.number))
        reading = _Reading(trial, output.attempt, state.runtime.parser(output.resumes))
        self._readings = {n: each for n, each in self._readings.items() if n in state.running}
        self._readings[trial.number] = reading
        return reading

    def _is_open(self, reading: _Reading) -> bool:
        """After any wait. Raises Outdated."""
        trial, trials = reading.trial, self._context.state.trials
        if len(trials) <= trial.number or trials[trial.number] is not trial:
            raise Outdated
        return trial.attempt is not None and trial.attempts == reading.attempt

    def _response(self, reading: _Reading) -> OutputResponse:
        context, trial = self._context, reading.trial
        response, observed = response_for(context, trial), context.observer.observed()
        may_save = observed.now < end_of_saving(context.state, observed, trial)
        return OutputResponse(
            stop=response.action != "continue" and not may_save,
            step=reading.step,
            answer=answer_for(context.state, trial),
            allowance=response.allowance,
        )

    async def _end(self, reading: _Reading, output: Output, end: Exit, at: float) -> None:
        context, trial = self._context, reading.trial
        assert trial.attempt
        exited = Exited(
            instance=trial.attempt.instance,
            started=trial.attempt.started,
            ended=at,
            how=end.how,
            code=end.code,
            message=end.message,
        )
        summary = reading.parser.summary()
        if output.uploads or summary.resumed_at_end:  # from a save that a lost pod may have made
            await record_uploads(context, trial.number, exited)
        if not self._is_open(reading):
            return
        if end.warning:
            context.warnings["worker"] = printable(f"Trial {trial.number}: {end.warning}")
        tail = last_lines(end.tail.encode(errors="replace"))
        context.record(e.AttemptEnded(at=at, trial=trial.number))
        context.observer.forget_attempt(trial.number)
        record_exit(context, trial, exited, summary, tail)
        key = layout.log_key(trial.number, trial.attempts) if end.has_log else None
        shown = tail if trial.outcome == "Failed" else ""
        if key or shown:
            context.record(e.LogSaved(trial=trial.number, key=key, last_lines=shown))


def _lines(chunk: Chunk) -> list[tuple[int, bytes]]:
    """A line's number is its time, and so the same whenever it is read."""
    lines = LineSplitter().feed(base64.b64decode(chunk.base64))
    return list(enumerate(lines, chunk.time - len(lines) + 1))
