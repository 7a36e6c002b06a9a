"""How the tests steer the scripts here. Given a checkpoint, each script only scores it."""

import json
import os
import signal
import sys
from pathlib import Path

settings = json.loads(os.environ.get("SETTINGS") or os.environ.get("NASOP_PARAMS") or "{}")
to_score = Path(sys.argv[1]) if sys.argv[1:] else None


def note(name, value):
    Path(f"{name}.{os.getpid()}").write_text(json.dumps(value))
    Path(f"{name}.{os.getpid()}").rename(name)


def begin_batch(number):
    """Counted from 0, over all attempts. The first trial at a gate waits there for a signal."""
    if number == settings.get("stop_in"):
        signal.raise_signal(signal.SIGTERM)
        note("batch_went_on", True)
    gate = Path(f"gate-{number}")
    if gate.exists() and os.environ.get("RANK", os.environ.get("LOCAL_RANK", "0")) == "0":
        gate.unlink()
        signalled, writer = os.pipe()
        os.set_blocking(writer, False)
        signal.set_wakeup_fd(writer)
        note(f"at-{number}", os.getpid())
        while signal.SIGTERM not in os.read(signalled, 1):
            pass
