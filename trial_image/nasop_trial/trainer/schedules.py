"""Learning rates as a function of the epochs done, so that a schedule has no state to save."""

import math

from nasop.api.training import Training

WARM_UP = 0.1  # of a linear schedule


def learning_rate(training: Training, initial: float, epochs: float) -> float:
    """Only `linear` changes within an epoch."""
    schedule = training.schedule
    if schedule is None:
        return initial
    if schedule.name == "linear":
        done = epochs / training.epochs
        return initial * min(done / WARM_UP, (1 - done) / (1 - WARM_UP))
    epochs_done = int(epochs)
    period, into_period = schedule.period or training.epochs, epochs_done
    if schedule.name == "step":
        return initial * schedule.factor ** (epochs_done // period)
    while schedule.name == "cosineRestarts" and into_period >= period:
        into_period -= period
        period *= schedule.period_factor
    remaining = (1 + math.cos(math.pi * min(into_period / period, 1))) / 2
    return schedule.min_lr + (initial - schedule.min_lr) * remaining
