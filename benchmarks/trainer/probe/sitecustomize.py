"""On a worker's PYTHONPATH, it notes when each trial computes, and the memory in use after it."""

import os
import time
from pathlib import Path

from nasop_trial.trainer.learner import Learner

train, finish_epoch = Learner.train, Learner.finish_epoch


def timed_train(self, chunk):
    self.began = getattr(self, "began", time.monotonic())
    train(self, chunk)


def timed_finish_epoch(self, *arguments):
    metrics = finish_epoch(self, *arguments)
    if self.epoch == self.training.epochs:
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        with Path(os.environ["PROBE_FILE"]).open("a") as file:
            print(os.getpid(), self.began, time.monotonic(), pages * 4096 / 1e6, file=file)
    return metrics


Learner.train, Learner.finish_epoch = timed_train, timed_finish_epoch
