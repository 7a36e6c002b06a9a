"""`python -m nasop.sidecar attend` is the sidecar, and `wait` holds the program back for it."""

import signal
import sys
import time
from pathlib import Path

SCRATCH = Path("/tmp")  # a volume that the two share
PREPARED = SCRATCH / "prepared"
LAST_WORDS = Path("/dev/termination-log")  # which Kubernetes puts into the pod's status

if __name__ == "__main__":
    if sys.argv[1:] == ["attend"]:
        signals: list[int] = []
        signal.signal(signal.SIGTERM, lambda number, _: signals.append(number))
        from nasop.sidecar.container import attend

        LAST_WORDS.write_text(problem := attend(lambda: bool(signals), SCRATCH, PREPARED))
        sys.exit(bool(problem))

    from nasop.sidecar.config import RESTORED

    while not PREPARED.exists():
        time.sleep(0.02)
    LAST_WORDS.write_text(outcome := PREPARED.read_text())
    sys.exit(outcome not in ("", RESTORED))
