"""Parameters, reports and checkpoints for a training script, under nasop or without it.

The package is copied into pods as it is. This file needs Python 3.9 and the standard library alone.
"""

from __future__ import annotations

import json
import math
import multiprocessing
import os
import re
import shutil
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

__all__ = ["Trainable", "Trial", "trials"]

_STOPPED = 128 + signal.SIGTERM
_MAX_LINE_BYTES = 256 << 10  # nasop reads no longer line
_CHECKPOINT = re.compile(r"step-([0-9]+)-([0-9]+)\+?")  # with a plus, it is past that step
# A report waits so long for its answer. Quick steps wait less: a tenth of the time, after a start.
_PATIENCE, _FIRST_WAITS, _WAITING_SHARE = 5.0, 10.0, 0.1
_current: Trial | None = None  # the script's own, which the libraries' callbacks share
_is_function = False  # whether the trial is a function, and not a script


class Trial:
    """The running trial. A script makes one, in the main thread. A function is given one.

    - `params` holds the `defaults` and, over them, the parameters that nasop gives.
    - `number` and `seed` are the same in every attempt, and 0 outside nasop.
    - `step` is how many steps are done, those of the restored checkpoint included.
    - `restored` is the folder of the checkpoint to go on from, or None.
    """

    def __init__(self, /, **defaults: Any) -> None:
        identity = _from_environment("NASOP_TRIAL")
        self.params: dict[str, Any] = dict(defaults)
        for name, value in _from_environment("NASOP_PARAMS").items():
            # nasop writes 1.0 as 1, which some libraries take for a count.
            is_float = isinstance(defaults.get(name), float) and type(value) is int
            self.params[name] = float(value) if is_float else value
        self.number: int = identity.get("number", 0)
        self.seed: int = identity.get("seed", 0)

        folder = os.environ.get("NASOP_CHECKPOINT_DIR")
        self._folder = Path(folder).absolute() if folder else None
        self._is_supervised = "NASOP_PARAMS" in os.environ
        self._is_first_rank = os.environ.get("RANK", "0") == "0"
        self.restored: Path | None
        self.step, self._serial, self.restored = max(self._checkpoints(), default=(0, 0, None))
        self._stop = _Stop()
        self._sidecar = _Sidecar(self._folder if self._is_first_rank else None)
        self._answer = "continue"
        self._last_report: dict[str, Any] = {}
        global _current
        _current = self
        if self._is_supervised and self._is_first_rank and not self._folder:
            cause = "without `trial.sdk: true`, no checkpoint is kept, and number and seed are 0"
            print(f"nasop_sdk: {cause}", file=sys.stderr)

    def report(
        self, metrics: Mapping[str, Any], save: Callable[[Path], object] | None = None
    ) -> None:
        """Ends a step. `save` writes the state after that step into the folder that it is given."""
        if not isinstance(metrics, Mapping):
            raise TypeError(f"metrics must be a dict, not {type(metrics).__name__}")
        plain = self._numbered(metrics)
        step, line = plain["step"], _line(plain)
        if self._answer != "continue":
            self._stop.ask()
        loss = self._sidecar.loss_in(plain)
        # A crash between the line and the checkpoint repeats a step. The reverse would skip one.
        with self._stop.deferred(), self._saving(save, step) as draft:
            self._print(line)
            self.step, self._last_report = step, plain
            if loss is not None:
                self._sidecar.keep_if_best(draft, loss)
        if loss is not None:
            self._answer = self._await_answer(step)
        # Otherwise the script may be about to save by itself, or to finish in its own way.
        if self._answer == "stop" and (save or _is_function):
            self._stop.ask()

    def save(self, save: Callable[[Path], object]) -> None:
        """Keeps a checkpoint between two reports, as from `on_stop`. It counts no step."""
        with self._stop.deferred(), self._saving(save, self.step, "+"):
            pass

    def on_stop(self, callback: Callable[[], object]) -> Callable[[], object]:
        """Has `callback` run once on a stop, pause or eviction. The script then exits with 143."""
        self._stop.callbacks.append(callback)
        return callback

    def _numbered(self, metrics: Mapping[str, Any]) -> dict[str, Any]:
        plain = {"step": self.step + 1, **_plain(metrics, "")}
        step = plain["step"]
        if type(step) is not int or step <= self.step:
            raise ValueError(f'"step" must be a whole number above {self.step}, not {step!r}')
        return plain

    def _await_answer(self, step: int) -> str:
        return self._sidecar.answer_to(step)

    def _checkpoints(self) -> Iterator[tuple[int, int, Path]]:
        for path in list(self._folder.glob("step-*")) if self._folder else []:
            if match := _CHECKPOINT.fullmatch(path.name):
                yield int(match[1]), int(match[2]), path

    @contextmanager
    def _saving(
        self, save: Callable[[Path], object] | None, step: int, suffix: str = ""
    ) -> Iterator[Path | None]:
        """Writes a checkpoint before the block, which takes the last one's place after it."""
        if not (save and self._folder and self._is_first_rank):
            yield None
            return
        for leftover in list(self._folder.glob("step-*.tmp")):
            shutil.rmtree(leftover, ignore_errors=True)
        self._serial += 1
        draft = self._folder / f"step-{step}-{self._serial}{suffix}.tmp"
        draft.mkdir(parents=True)
        save(draft)
        yield draft
        older = [path for _, _, path in self._checkpoints()]
        draft.rename(draft.with_suffix(""))
        _remove(older)

    def _print(self, line: str) -> None:
        if not self._is_first_rank:
            return
        if not self._is_supervised:
            print(line, flush=True)
            return
        with suppress(RuntimeError):  # a stop may have interrupted a print
            sys.stdout.flush()
        # Past whatever has replaced sys.stdout, and clear of a progress bar's unfinished line.
        data = f"\n{line}\n".encode()
        while data:
            data = data[os.write(1, data) :]


def trials(**defaults: Any) -> Iterator[Trial]:
    """Yields each trial of this worker in turn, so that what the script has loaded stays loaded.

    Outside nasop, or without `trial.reuse`, it yields one trial. `defaults` are as for `Trial`.
    """
    from nasop_sdk._loop import loop

    return loop(defaults)


class Trainable:
    """Override `step` and what else you need, then call `MyTrainable(**defaults).run()`."""

    def __init__(self, /, **defaults: Any) -> None:
        self.trial = Trial(**defaults)

    def setup(self, config: dict[str, Any]) -> None:
        """Builds the model from the parameters, at the start of every attempt."""

    def step(self) -> Mapping[str, Any]:
        """Trains a little and returns metrics. A true `done` among them ends the trial."""
        raise NotImplementedError(f"{type(self).__name__} needs a method step()")

    def save(self, folder: Path) -> None:
        """Writes the state into an empty folder, after every step."""

    def load(self, folder: Path) -> None:
        """Reads what `save` wrote, after `setup`. Under pbt, that had other parameters."""

    def cleanup(self) -> None:
        """Runs once after `setup`, however the attempt ends."""

    def run(self) -> None:
        """Calls `setup`, then `load` if there is a checkpoint, then `step` until the end."""
        kind, trial = type(self), self.trial
        saves, loads = kind.save is not Trainable.save, kind.load is not Trainable.load
        if saves != loads or (not saves and hasattr(self, "save_checkpoint")):
            raise TypeError(f"for checkpoints, {kind.__name__} needs both save() and load()")
        self.setup(trial.params)
        try:
            if trial.restored:
                self.load(trial.restored)
            done = False
            while not done:
                metrics = self.step()
                if not isinstance(metrics, Mapping):
                    raise TypeError(f"step() must return a dict, not {type(metrics).__name__}")
                done = bool(metrics.get("done"))
                # The flag keeps a trial that is paused just now from being resumed past its end.
                flag = {"stop_flag": True} if done else {}
                trial.report({**metrics, **flag}, self.save if saves else None)
                done = done or trial._answer == "finish"
        finally:
            with trial._stop.deferred(even_after_stop=True):
                self.cleanup()


class _Sidecar:
    """Reached through files in a part of the checkpoint folder that is not itself uploaded."""

    def __init__(self, checkpoints: Path | None) -> None:
        self._settings = _from_environment("NASOP_SIDECAR") if checkpoints else {}
        self._folder = (checkpoints or Path()) / "tmp-nasop"
        self._best = math.inf
        self._began, self._waited = time.monotonic(), 0.0
        if self._settings:
            self._folder.mkdir(parents=True, exist_ok=True)
            for name in "question.tmp", "answer.tmp":
                (self._folder / name).unlink(missing_ok=True)

    def loss_in(self, report: Mapping[str, Any], prefix: str = "") -> float | None:
        """The first objective, turned so that lower is better."""
        for name, value in report.items():
            if isinstance(value, Mapping):
                if (loss := self.loss_in(value, f"{prefix}{name}/")) is not None:
                    return loss
            elif prefix + name == self._settings.get("metric") and isinstance(value, (int, float)):
                return -value if self._settings["maximize"] else value
        return None

    def keep_if_best(self, draft: Path | None, loss: float) -> None:
        """Steps can be quicker than uploads, so the one that scores the trial waits for its own."""
        if loss >= self._best and self._settings["best"]:
            return
        self._best = loss
        with suppress(OSError):  # nasop then says that the checkpoint is of another step
            if draft:
                _remove(list(self._folder.glob("step-*")))
                kept = shutil.copytree(draft, self._folder / draft.name, True, None, os.link)
                kept.rename(kept.with_suffix(""))

    def answer_to(self, step: int) -> str:
        """`continue`, `stop` if it is paused or pruned, or `finish` after its last step."""
        asked = time.monotonic()
        left = _FIRST_WAITS + _WAITING_SHARE * (asked - self._began) - self._waited
        if not self._settings["answers"] or left < 1:
            return "continue"
        answer = "continue"
        with suppress(OSError):
            (self._folder / "question.tmp").write_text(str(step))
            while time.monotonic() < asked + min(_PATIENCE, left):
                with suppress(FileNotFoundError, ValueError):
                    answered, action = (self._folder / "answer.tmp").read_text().split()
                    if int(answered) >= step:
                        answer = action
                        break
                time.sleep(0.005)
        self._waited += time.monotonic() - asked
        return answer


class _Stop:
    """On SIGTERM, runs the callbacks once and exits, but never in the midst of a checkpoint."""

    def __init__(self) -> None:
        self.callbacks: list[Callable[[], object]] = []
        self._owner = _this_process()
        self._lock = threading.RLock()
        self._depth = 0
        self._is_asked = self._has_begun = self._is_over = False
        if threading.current_thread() is not threading.main_thread():
            raise RuntimeError("make the Trial in the main thread, as only that hears of a stop")
        signal.signal(signal.SIGTERM, self._hear)

    @contextmanager
    def deferred(self, even_after_stop: bool = False) -> Iterator[None]:
        with self._lock:
            if self._is_over and not even_after_stop:  # a bare `except` has swallowed the exit
                raise SystemExit(_STOPPED)
            self._depth += 1
            try:
                yield
            finally:
                self._depth -= 1
        if threading.current_thread() is threading.main_thread():
            self._carry_out()

    def ask(self) -> None:
        """As SIGTERM does."""
        with self.deferred():
            self._is_asked = True

    def _hear(self, *_: object) -> None:
        if _this_process() != self._owner:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            signal.raise_signal(signal.SIGTERM)
        # The signal also kills a DataLoader's workers, on which torch would raise in mid-save.
        if hasattr(signal, "SIGCHLD"):
            signal.signal(signal.SIGCHLD, lambda *_: None)
        self._is_asked = True
        self._carry_out()

    def _carry_out(self) -> None:
        with self._lock:
            if not self._is_asked or self._depth or self._has_begun:
                return
            self._has_begun = True
            for callback in self.callbacks:
                try:
                    callback()
                except Exception:
                    traceback.print_exc()
            self._is_over = True
        raise SystemExit(_STOPPED)


def _forget_trial() -> None:
    """Before another trial in the same process."""
    global _current
    _current = None
    if training := sys.modules.get("nasop_sdk._training"):
        training.Training._has_reported = False


def _line(report: Mapping[str, Any]) -> str:
    line = json.dumps(report)
    if len(line) > _MAX_LINE_BYTES:
        raise ValueError(f"a report may have {_MAX_LINE_BYTES:,} bytes, not {len(line):,}")
    return line


def _remove(checkpoints: list[Path]) -> None:
    for path in checkpoints:  # renamed first, so that none is uploaded half deleted
        shutil.rmtree(path.rename(path.with_suffix(".tmp")), ignore_errors=True)


def _this_process() -> tuple[int, object]:
    # A spawned worker imports the script anew, and only learns of its parent after that.
    return os.getpid(), multiprocessing.parent_process()


def _from_environment(name: str) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(value := json.loads(os.environ.get(name) or "{}"), dict):
            return value
    raise ValueError(f"the variable {name} must hold a JSON object")


def _plain(value: Any, name: str) -> Any:
    """As strict JSON can hold it."""
    if isinstance(value, Mapping):
        return {
            str(key): _plain(item, f"{name}/{key}" if name else key) for key, item in value.items()
        }
    if isinstance(value, (list, tuple)):
        return [_plain(item, name) for item in value]
    if value is None or isinstance(value, (str, int)):
        return value
    if hasattr(value, "tolist"):
        value = value.tolist()
        while isinstance(value, list) and len(value) == 1:
            value = value[0]
        if isinstance(value, (list, int)):
            return _plain(value, name)
    try:
        number = float(value)
    except (TypeError, ValueError):
        raise TypeError(f'the metric "{name}" is a {type(value).__name__}, not a number') from None
    return number if math.isfinite(number) else str(number)
