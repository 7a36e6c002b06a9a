"""A local backend that tells what it starts, what that prints, and what is read from it."""

from collections import defaultdict
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from nasop.api.spec import Spec
from nasop.backends.local import LocalBackend, command_of
from nasop.backends.local.machine import Machine
from nasop.engine.runtime import Launch, OutputParser, WorkerRequest, runtime_of
from nasop.engine.workers import parse_off_loop
from nasop.protocol import Program, Update
from nasop.records.lines import LineSplitter
from nasop.store import Store


@dataclass(frozen=True)
class Command:
    words: list[str]  # none for a function
    env: dict[str, str]  # what is added to the shell's

    @classmethod
    def of(cls, launch: Launch) -> "Command":
        return cls(command_of(launch), launch.values)


class Listener(Protocol):
    def started(self, command: Command) -> None: ...

    def printed(self, line: bytes) -> None:
        """A line that is not read, as the metrics come another way."""

    def read(self, line: bytes, update: Update | None, names: list[str]) -> None:
        """`names` are those of the metrics that are first seen in this line."""


class TracingBackend(LocalBackend):
    def __init__(
        self,
        spec: Spec,
        listener: Listener,
        machine: Machine,
        worker_url: Callable[[int], str],
        home: Path,
        run: Store,
    ) -> None:
        super().__init__(machine, worker_url, home, run)
        self._spec, self._listener = spec, listener
        self._splitters: dict[int, LineSplitter] = defaultdict(LineSplitter)
        self._parser: OutputParser | None = None  # of the program that a launcher runs
        if runtime_of(spec).speaks_protocol or spec.trial.metrics.path:
            self.on_print = self._tell_printed

    async def start(self, request: WorkerRequest) -> None:
        if request.trials and not (request.launch.launcher or request.worker in self.observe()):
            self._listener.started(Command.of(request.launch))
        await super().start(request)

    async def remove(self, worker: int) -> None:
        self._tell_printed(worker, b"\n")
        await super().remove(worker)

    async def output(
        self, worker: int, instance: str
    ) -> AsyncGenerator[list[tuple[int, bytes]], None]:
        """The same lines give this parser the same updates as the engine's."""
        parser = runtime_of(self._spec).parser(self.has_saved_work(worker))
        async with aclosing(super().output(worker, instance)) as output:
            async for lines in output:
                for line in lines:
                    known = len(parser.names)
                    [update] = await parse_off_loop(parser, [line])
                    self._listener.read(line[1], update, parser.names[known:])
                yield lines

    def note_program(self, program: Program) -> None:
        self._parser = None
        self._listener.started(Command(program.command, program.env))

    def note_output(self, lines: list[tuple[int, bytes]], resumes: bool) -> None:
        parser = self._parser = self._parser or runtime_of(self._spec).parser(resumes)
        for line in lines:
            known = len(parser.names)
            self._listener.read(line[1], parser.parse(*line), parser.names[known:])

    def _tell_printed(self, worker: int, data: bytes) -> None:
        for line in self._splitters[worker].feed(data):
            self._listener.printed(line)
