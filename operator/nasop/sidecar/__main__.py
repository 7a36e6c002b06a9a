"""`python -m nasop.sidecar VERB`.

`attend` is the sidecar of a pod with one trial, and `serve` that of a pod with a launcher. `wait`
holds the program back for either. `serve-here` is a worker with a launcher under `nasop run`.
"""

import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path

SCRATCH = Path("/tmp")  # a volume that the two share
PREPARED = SCRATCH / "prepared"
TERMINATION_LOG = Path("/dev/termination-log")  # which Kubernetes puts into the pod's status


def main(verb: str) -> int:
    if verb == "attend":
        has_ended = _catch_sigterm()
        from nasop.sidecar.container import attend

        TERMINATION_LOG.write_text(problem := attend(has_ended, SCRATCH, PREPARED))
        return bool(problem)
    if verb == "serve":
        has_ended = _catch_sigterm()
        from nasop.sidecar.worker.startup import serve_in_pod

        serve_in_pod(has_ended, PREPARED)
        return 0
    if verb == "serve-here":
        from nasop.sidecar.worker.startup import serve_here

        return serve_here()

    from nasop.sidecar.config import RESTORED

    while not PREPARED.exists():
        time.sleep(0.02)
    TERMINATION_LOG.write_text(outcome := PREPARED.read_text())
    return outcome not in ("", RESTORED)


def _catch_sigterm() -> Callable[[], bool]:
    """Before any slow import."""
    signals: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _: signals.append(number))
    return lambda: bool(signals)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
