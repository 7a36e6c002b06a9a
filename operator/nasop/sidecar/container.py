"""The helper as a sidecar. Kubernetes sends it SIGTERM once the program has ended."""

import ctypes
import os
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

from nasop.protocol import decode
from nasop.sidecar.config import LINE_MARK, RESTORED, VARIABLE, SidecarConfig
from nasop.sidecar.saver import Saver
from nasop.sidecar.tails import Tail, tail_of
from nasop.sidecar.watch import other_processes
from nasop.store import StoreError, open_store

LOOK_EVERY = 0.2
LAST_TRIES = 5
_PR_SET_DUMPABLE = 4


def attend(has_ended: Callable[[], bool], scratch: Path, prepared: Path) -> str:
    """Writes `prepared` once the program may start. Gives what went wrong, if anything did."""
    # The program shares our user and our processes, and must not read the store's keys from /proc.
    ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)
    config, saver, outcome = decode(SidecarConfig, os.environ[VARIABLE].encode()), None, ""
    try:
        if config.checkpoint_dir:
            address = config.store
            root = open_store(address.url, endpoint=address.endpoint, region=address.region)
            saver = Saver(root.child(address.run), config, scratch)
            # If this container was restarted, the folder is the running program's.
            outcome = RESTORED if not prepared.exists() and saver.restore() else ""
    except (StoreError, OSError) as error:
        saver, outcome = None, f"The checkpoint folder cannot be restored: {error}"
    tail = tail_of(config)
    (partial := prepared.with_suffix(".partial")).write_text(outcome)
    partial.replace(prepared)

    problems: list[str] = []
    relay = threading.Thread(target=_relay, args=(tail, has_ended, problems))
    relay.start()
    if saver:
        problems += _keep_saving(saver, has_ended) + saver.warnings
    relay.join()
    return " ".join(problems)


def _relay(tail: Tail | None, has_ended: Callable[[], bool], problems: list[str]) -> None:
    is_last = False
    while not is_last:
        is_last = has_ended()
        try:
            while tail and (lines := tail.read(is_last)) is not None:
                _pass_on(lines)
            _pass_on(tail.finish() if tail and is_last else [], end=b"")
        except OSError as error:
            problems += [f"Its metrics cannot be read: {error}"] * is_last
        time.sleep(0 if is_last else LOOK_EVERY)


def _pass_on(lines: list[bytes], end: bytes = b"\n") -> None:
    """A last line stays without an end, as it counts only if the program was not cut short."""
    sys.stdout.buffer.write(b"".join(LINE_MARK + line + end for line in lines))
    sys.stdout.buffer.flush()


def _keep_saving(saver: Saver, has_ended: Callable[[], bool]) -> list[str]:
    sees_program = os.getpid() != 1  # else the pod does not share its processes
    while not has_ended():
        try:
            saver.look(lambda: not sees_program or bool(other_processes()))
        except (StoreError, OSError) as error:
            # In one piece, or a line of metrics could land in the middle of it.
            sys.stdout.buffer.write(os.fsencode(f"Cannot upload, trying again: {error}\n"))
            sys.stdout.buffer.flush()
        time.sleep(LOOK_EVERY)
    for _ in range(LAST_TRIES):
        try:
            saver.finish()
            return []
        except (StoreError, OSError) as error:
            problem = f"Its checkpoint folder was not uploaded at the end: {error}"
            time.sleep(1)
    return [problem]
