"""Claims work, reports on it and survives faults. Knows nothing of torch."""

from typing import TYPE_CHECKING

from nasop_trial.lazy import lazy_exports

if TYPE_CHECKING:
    from nasop_trial.worker.attempt import Attempt, Halted
    from nasop_trial.worker.endings import failure
    from nasop_trial.worker.main import work
    from nasop_trial.worker.process import Process
else:  # `__main__` needs `Process` to catch signals before any slow import
    __getattr__ = lazy_exports(
        __name__,
        {
            "attempt": ["Attempt", "Halted"],
            "endings": ["failure"],
            "main": ["work"],
            "process": ["Process"],
        },
    )

__all__ = ["Attempt", "Halted", "Process", "failure", "work"]
