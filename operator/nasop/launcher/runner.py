"""How a trial's process comes to run its program. The plain way is exec."""

from __future__ import annotations

import os
import signal
from collections.abc import Mapping, Sequence
from typing import NamedTuple, NoReturn

from . import environment
from .channel import Channel, Message

_CANNOT_RUN = 127


class Request(NamedTuple):
    argv: list[str]
    env: environment.Changes
    grace: float
    output: int  # a descriptor

    @classmethod
    def of(cls, message: Message, output: int | None) -> Request:
        assert output is not None
        return cls(message["run"], message.get("env", {}), message.get("grace", 0), output)


class CannotPreload(Exception):
    """This fork server is tainted. Another may do better without the module, if one is named."""

    def __init__(self, cause: str, module: str | None = None) -> None:
        super().__init__(cause)
        self.module = module


class Runner:
    """Made once, in the fork server. Its subclasses load something there, and run in a fork."""

    has_run_user_code = False

    def __init__(self) -> None:
        self.environ = environment.as_started()

    def enter_slot(self) -> None:
        """In a new slot."""

    def prepare(self, request: Request) -> None:
        """In the slot, before it forks a trial."""

    def run(self, request: Request, slot: Channel) -> NoReturn:
        """In the trial's process. What it sends to the slot as `imported` is given to `learn`."""
        environ = environment.overlaid(self.environ, request.env)
        try:
            execute(request.argv, environ)
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", error)
            os.write(2, os.fsencode(f"Cannot run {request.argv[0]}: {cause}\n"))
            os._exit(_CANNOT_RUN)

    def learn(self, request: Request, imported: Message) -> None:
        """In the slot, after a trial. Raises CannotPreload if that has tainted the slot."""


def execute(argv: Sequence[str], environ: Mapping[str, str]) -> NoReturn:
    for ignored_by_python in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execvpe(argv[0], list(argv), environ)
