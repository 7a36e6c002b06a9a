"""What the engine asks of a place where workers run."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from nasop.api.trial import TrialSpec
from nasop.api.units import seconds
from nasop.protocol import Program, SidecarConfig
from nasop.sidecar.config import WorkerConfig

_REPORTING = 10.0

# The reason given for a worker that is on its way, with nothing known to be wrong.
STARTING = "Starting"


class BackendError(Exception):
    """It did not work this time. The engine shows the message and tries again."""


class WorkerRefused(Exception):
    """No worker of this spec will ever start."""


@dataclass(frozen=True)
class Launch:
    """What a worker runs."""

    command: list[str]
    args: list[str]
    env: list[dict[str, Any]]
    metrics_path: str | None = None
    # In place of a command: nasop's own worker, which gets a token and speaks the protocol.
    module: str | None = None
    files: dict[str, str] = field(default_factory=dict)
    sidecar: SidecarConfig | None = None
    # Then the sidecar gets the token and speaks the protocol, and a launcher runs each trial. The
    # command is the first trial's, and `sidecar` only names the folders that all trials' are in.
    launcher: WorkerConfig | None = None

    @property
    def claims(self) -> bool:
        """Whether the worker asks for its work. Otherwise the engine reads what it prints."""
        return bool(self.module or self.launcher)

    @property
    def values(self) -> dict[str, str]:
        """Its variables, less those that come from a Secret or the like."""
        return {v["name"]: v.get("value", "") for v in self.env if "valueFrom" not in v}


@dataclass(frozen=True, kw_only=True)
class WorkerRequest:
    """A worker to start."""

    worker: int
    trials: list[int]  # that it starts with
    settings: TrialSpec
    gpus: int  # for each pod, whatever the settings say
    ranks: int
    pods: int
    reuse: bool
    launch: Launch
    programs: int = 1  # that share its cores, as those of a pack do
    parallel: int  # how many such workers may run at once
    # Seconds after which it has certainly used up a budget, for when the engine is not there.
    time_limit: float | None
    avoided_nodes: tuple[str, ...] = ()

    @property
    def grace_period(self) -> float:
        """For all that follows SIGTERM. A sidecar may first wait for a save, and then reports."""
        patience = self.launch.sidecar.patience if self.launch.sidecar else 0.0
        return (
            seconds(self.settings.grace_period) + patience + bool(self.launch.launcher) * _REPORTING
        )


@dataclass(frozen=True, kw_only=True)
class Waiting:
    reason: str
    message: str
    needs_mending: bool = False  # as against waiting for capacity, or for its turn
    # Held back by a queue since this time. Whatever ran of it before is gone.
    suspended: float | None = None
    is_partial: bool = False  # some of its pods run, and wait for the others
    stopping: bool = False

    @property
    def is_queued(self) -> bool:
        return self.suspended is not None or self.reason == "SchedulingGated"


@dataclass(frozen=True, kw_only=True)
class Running:
    instance: str
    started: float
    stopping: bool = False
    # Since this time it is not known to run, though it is too early to say that it has ended.
    lost: float | None = None


@dataclass(frozen=True, kw_only=True)
class Exited:
    """Nothing of the worker trains, or ever will again."""

    instance: str | None  # None if it never ran
    started: float
    ended: float
    # exited: by itself. stopped: we asked. disrupted: evicted, preempted or deleted by others.
    # killed: by a signal or a limit, for a reason that may lie in the trial.
    # unstarted: something that had to come before its command failed.
    how: Literal["exited", "stopped", "disrupted", "killed", "out of memory", "unstarted"]
    code: int | None = None
    message: str = ""
    warning: str = ""  # what its sidecar could not do
    node: str = ""  # if that refused it, lost it or could not start it
    stopping: bool = False


WorkerView = Waiting | Running | Exited


class Backend(ABC):
    """The workers of one run. Every call can be repeated without harm."""

    # On one machine, a trial's ranks need no pods, and workers are reused unless the spec objects.
    is_local = False

    def __init__(self) -> None:
        self.on_change: Callable[[], None] = lambda: None
        self.images: set[str] = set()  # that workers were seen to run in, with their digests

    @abstractmethod
    def observe(self) -> Mapping[int, WorkerView]:
        """Every worker that was started and not yet removed, as far as anything is left of it."""

    @abstractmethod
    async def start(self, request: WorkerRequest) -> None:
        """Raises WorkerRefused or BackendError, or else `observe` shows the worker from now on."""

    @abstractmethod
    async def stop(self, worker: int) -> None:
        """SIGTERM now and SIGKILL after the grace period. It shows as stopping or exited."""

    @abstractmethod
    async def remove(self, worker: int) -> None:
        """Stops the worker, and forgets it once nothing of it runs."""

    @abstractmethod
    def output(self, worker: int, instance: str) -> AsyncGenerator[list[tuple[int, bytes]], None]:
        """A program's lines until it exits. Their numbers rise, and are their times in ns.

        A second call, after a BackendError or a restart of the engine, gives a line the same
        number again. An empty list is output that ends no line.
        """

    @abstractmethod
    async def log(self, worker: int) -> bytes:
        """The last MAX_LOG_BYTES of its output, or as much as can be had."""

    @abstractmethod
    def token(self, worker: int) -> str | None:
        """What the worker must show to claim and report."""

    @abstractmethod
    def checkpoint_dir(self, trial: int) -> str:
        """What `${trial.checkpointDir}` stands for."""

    def own_checkpoint_dir(self, trial: int) -> str:
        """The same, in a worker that may have other trials."""
        return self.checkpoint_dir(trial)

    def worker_dir(self, worker: int) -> str:
        """A folder of the worker's own, for `${trial.outputDir}` and `${trial.filesDir}`."""
        return ""

    def node(self, worker: int, instance: str) -> str:
        """Where that process of it runs, if there are other places too."""
        return ""

    def code_version(self, worker: int) -> str | None:
        """Of the script or image that it would run now. None while that is not known."""
        return ""

    def has_saved_work(self, worker: int) -> bool:
        """Whether its program found something in its checkpoint folder when it started."""
        return False

    # For a backend that shows its work. It sees neither of these where a launcher runs the trials.

    def note_program(self, program: Program) -> None:  # noqa: B027
        """A launcher is about to run it."""

    def note_output(self, lines: list[tuple[int, bytes]], resumes: bool) -> None:  # noqa: B027
        """Those that metrics are read from."""
