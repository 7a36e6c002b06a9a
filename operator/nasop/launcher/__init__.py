"""The process beside a worker's trials that starts one process for each.

    supervisor          answers the sidecar and signals, and accepts connections
      fork server       loads the libraries or the function once
        slot            one for each connection; runs one trial at a time
          trial

`supervisor.py` and `slot.py` describe the messages. The package runs in the user's image and under
the user's Python, so it needs Python 3.9 and the standard library alone, and imports relatively.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

__all__ = ["serve_function"]


def serve_function(function: Callable[[Any], object]) -> AbstractContextManager[str]:
    """Starts a launcher whose trials call `function`, and gives the path of its socket.

    Every connection is a slot. The launcher ends with the context or with the calling process.
    Raises ValueError if the function has to be pickled and cannot be.
    """
    from .caller import serving  # here, so that a launcher starts without it

    return serving(function)
