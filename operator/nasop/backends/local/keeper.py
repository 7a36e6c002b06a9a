"""Runs one command, and sees to it that nothing of it outlives `nasop run`.

Usage: keeper.py GRACE_SECONDS FOLDER CHECKPOINT_DIR COMMAND...

The first line of output is the command's process group, or empty if it could not start. The
command's output follows in a spool's chunks. Those and the exit status are also left in FOLDER,
for the next `nasop run` if this one is killed. The end of standard input is the order to stop,
whether the engine closed it or was killed: the group gets SIGTERM, and SIGKILL after the grace
period. CHECKPOINT_DIR may be empty.

This is a script of its own, which does not import nasop, so that it starts in milliseconds.
"""

import ctypes
import os
import select
import signal
import stat
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

TYPE_CHECKING = False  # typing is slow to import
if TYPE_CHECKING or __package__:
    from nasop.backends.local.spool import Spool
else:
    sys.path.append(str(Path(__file__).parent))
    from spool import Spool

OUTPUT, EXIT = "output", "exit"  # in FOLDER
PR_SET_PDEATHSIG = 1
PR_SET_CHILD_SUBREAPER = 36
EXIT_CANNOT_RUN = 127
# More than a pipe holds, so only a daemon that got away is ever cut off.
MAX_BYTES_AFTER_EXIT = 2 << 20
SAVE_PATIENCE = 10.0
_LOGS = (".log", ".jsonl", ".csv", ".tsv", ".out", ".err", "log.txt", ".lock")


def main(grace: float, folder: Path, checkpoint_dir: str, command: list[str]) -> int:
    spool = Spool(folder / OUTPUT)
    with suppress(OSError):  # its room is taken now, as the disk may be full in the end
        (folder / EXIT).write_bytes(b" " * 64)
    code, was_stopped = _run(grace, spool, checkpoint_dir, command)
    spool.has_reader = False
    if spool.flush():  # or else it must not pass for one that was read to its end
        with suppress(OSError), (folder / EXIT).open("r+b") as file:
            file.write(b"%d %d %f" % (code, was_stopped, time.time()))
    return code


def read_exit(folder: Path) -> tuple[int, bool, float]:
    """The status, whether it was told to stop, and the time. Raises OSError or ValueError."""
    code, was_stopped, ended = (folder / EXIT).read_bytes().split()
    return int(code), was_stopped == b"1", float(ended)


def _run(grace: float, spool: Spool, checkpoint_dir: str, command: list[str]) -> tuple[int, bool]:
    runner = os.getppid()
    _prctl(PR_SET_CHILD_SUBREAPER, 1)  # orphans become ours, even those that leave the group
    try:
        child = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            process_group=0,
            preexec_fn=lambda: _prctl(PR_SET_PDEATHSIG, signal.SIGKILL),
        )
    except OSError as error:
        message = os.fsencode(f"Cannot run {command[0]}: {error.strerror}\n")
        _write(b"\n" + spool.append(message).to_bytes())
        return EXIT_CANNOT_RUN, False
    assert child.stdout
    group = child.pid
    ordered, killed, exited = (threading.Event() for _ in range(3))
    _write(b"%d\n" % group)
    forwarder = threading.Thread(target=_forward, args=(child.stdout.fileno(), spool, exited))
    forwarder.start()
    order = group, grace, runner, checkpoint_dir, ordered, killed
    threading.Thread(target=_stop_on_order, args=order, daemon=True).start()
    signal.signal(signal.SIGTERM, lambda *_: signal_group(group, signal.SIGTERM))

    while (reaped := os.wait())[0] != child.pid:
        pass
    was_stopped = ordered.is_set()
    # A wrapping shell dies of SIGTERM at once, while the program in it may still be saving.
    while ordered.is_set() and not killed.is_set() and signal_group(group, 0):
        with suppress(ChildProcessError):
            os.waitpid(-1, os.WNOHANG)
        time.sleep(0.02)
    signal_group(group, signal.SIGKILL)
    _kill_orphans()
    exited.set()
    forwarder.join()
    code = os.waitstatus_to_exitcode(reaped[1])
    return code if code >= 0 else 128 - code, was_stopped


def signal_group(group: int, number: int) -> bool:
    """Whether anyone was there."""
    try:
        os.killpg(group, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, value, 0, 0, 0)


def _forward(source: int, spool: Spool, exited: threading.Event) -> None:
    allowed = MAX_BYTES_AFTER_EXIT
    while allowed > 0:
        last_look = exited.is_set()
        if not select.select([source], [], [], 0.2)[0]:
            if last_look:
                return
            spool.flush()
            continue
        if not (chunk := os.read(source, 1 << 16)):
            return
        allowed -= len(chunk) * last_look
        spool.has_reader = _write(spool.append(chunk).to_bytes())


def _write(data: bytes) -> bool:
    """Nobody may be listening any more, and a print must not kill the command while it saves."""
    with suppress(OSError):
        while data:
            data = data[os.write(1, data) :]
    return not data


def _stop_on_order(
    group: int,
    grace: float,
    runner: int,
    checkpoint_dir: str,
    ordered: threading.Event,
    killed: threading.Event,
) -> None:
    os.read(0, 1)
    # A killed runner's sidecar is gone too, so nobody would notice a save that is cut short.
    deadline = time.monotonic() + min(grace, SAVE_PATIENCE)
    while checkpoint_dir and time.monotonic() < deadline and _is_saving(checkpoint_dir):
        time.sleep(0.05)
        if os.getppid() == runner:
            break
    ordered.set()
    signal_group(group, signal.SIGTERM)
    time.sleep(grace)
    signal_group(group, signal.SIGKILL)
    killed.set()


def _is_saving(folder: str) -> bool:
    """Whether a file there, other than a log, is open for writing. Only Linux tells."""
    inside = f"{Path(folder).resolve()}/"
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            for descriptor in (process / "fd").iterdir():
                with suppress(OSError):
                    path = str(descriptor.readlink())
                    is_log = path.endswith(_LOGS) or "tfevents" in path
                    if (
                        path.startswith(inside)
                        and not is_log
                        and descriptor.lstat().st_mode & stat.S_IWUSR
                    ):
                        return True
    return False


def _kill_orphans() -> None:
    """The death of each hands us its own children."""
    with suppress(ChildProcessError, PermissionError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0]:
                continue
            if not (orphans := _children()):
                return
            for orphan in orphans:
                os.kill(orphan, signal.SIGKILL)
            os.wait()


def _children() -> list[int]:
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):
            if int((folder / "stat").read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(folder.name))
    return found


if __name__ == "__main__":
    sys.exit(main(float(sys.argv[1]), Path(sys.argv[2]), sys.argv[3], sys.argv[4:]))
