"""`python -m nasop_trial`: claims an assignment and carries it out."""

import gc

from nasop_trial.worker import Process

if __name__ == "__main__":
    process = Process()
    process.catch_signals()  # before any slow import: as PID 1, an unhandled SIGTERM is ignored
    gc.set_threshold(50_000)  # by default, collecting takes a tenth of importing torch

    from nasop_trial.worker import work

    process.exit(work(process))
