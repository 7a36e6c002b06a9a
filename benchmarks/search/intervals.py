"""Bootstrap intervals. A sample has a row for each table, and a column for each seed."""

import numpy as np

RESAMPLES = 2000


def interval(statistic, *samples) -> str:
    """Its value, and the middle 90% of its values when the seeds are drawn again."""
    rng, samples = np.random.default_rng(0), [np.atleast_2d(sample) for sample in samples]

    def redrawn(sample):
        return np.take_along_axis(sample, rng.integers(sample.shape[1], size=sample.shape), axis=1)

    values = [statistic(*map(redrawn, samples)) for _ in range(RESAMPLES)]
    low, high = np.quantile(values, [0.05, 0.95], method="nearest")
    return f"{statistic(*samples):.3g} ({low:.2g} to {high:.2g})"


def geometric_mean(sample) -> float:
    """Of the tables' medians."""
    return float(np.exp(np.log(np.median(sample, axis=1)).mean()))


def geometric_mean_of_ratios(above, below) -> float:
    return geometric_mean(above) / geometric_mean(below)
