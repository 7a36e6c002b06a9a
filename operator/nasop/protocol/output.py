"""What a sidecar tells the engine of a program that its launcher runs, and what it hears back."""

from dataclasses import dataclass, field
from typing import Literal

Action = Literal["continue", "stop", "finish"]


@dataclass(frozen=True)
class Chunk:
    """Whole lines, after the line break that came before them."""

    time: int  # in nanoseconds, and later than the chunk before by more than this one has bytes
    base64: str


@dataclass(frozen=True, kw_only=True)
class Exit:
    how: Literal["exited", "stopped", "disrupted", "killed", "out of memory", "unstarted"]
    code: int | None = None
    message: str = ""
    warning: str = ""  # what the sidecar could not do
    tail: str = ""  # of its log
    has_log: bool = False  # in the store


@dataclass(frozen=True, kw_only=True)
class Output:
    """All that the engine has not yet acknowledged. With no chunks it is a sign of life."""

    trial: int
    attempt: int
    chunks: list[Chunk] = field(default_factory=list)
    after: int = 0  # the time of the chunk before these, unless they are the oldest that is kept
    size: int = 0  # of all its output. If that stands still, so does the program.
    resumes: bool = False  # it has found its own work in its checkpoint folder
    uploads: int = 0  # of that folder, in this attempt
    age: float = 0.0  # of the attempt. It dates output that is found in the store later.
    exit: Exit | None = None


@dataclass(frozen=True, kw_only=True)
class OutputResponse:
    stop: bool = False
    resend: bool = False  # the engine has lost its place, and needs all the chunks again
    # For a script with the SDK: the latest step that was judged, and what follows from that.
    step: int = 0
    answer: Action = "continue"
    allowance: float | None = None  # as in a ReportResponse
