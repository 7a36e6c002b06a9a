"""What a trial's next steps are worth for their cost."""

import numpy as np
from scipy import special

from nasop.search.axis import Floats

# How the next steps may turn out, in standard deviations, with the chance of each.
_OUTCOMES = np.linspace(-4.5, 3, 21)
_CHANCES = np.exp(-(_OUTCOMES**2) / 2) / np.exp(-(_OUTCOMES**2) / 2).sum()
# Of the remaining steps, a trial that goes on takes about this share, as it may be stopped again.
LATER_SHARE = 0.5


def worth(
    means: Floats, covariances: Floats, noise: float, targets: Floats, costs: Floats
) -> Floats:
    """For each trial, the most improvement on its target that can be expected for a second.

    Columns are steps ahead, the last being its end, and `costs` is the time to get to each. The
    trial runs to one of them, and goes on only if that has turned out well enough. This is the
    Gittins index of a trial with two stages, so a cheap first look counts for what it can show.
    """
    variance = np.maximum(covariances[:, -1, -1:], 1e-9)
    ahead = np.maximum(np.einsum("nii->ni", covariances), 0) + noise
    shown = np.minimum(covariances[:, :, -1] ** 2 / ahead, variance)
    left = np.sqrt(variance - shown + 1e-9)[:, :, None]
    gaps = (targets - means[:, -1])[:, None, None] - np.sqrt(shown)[:, :, None] * _OUTCOMES
    z = gaps / left
    gains = gaps * special.ndtr(z) + left * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
    later = LATER_SHARE * (costs[:, -1:] - costs)[:, :, None] * _CHANCES.cumsum()
    rates = (gains * _CHANCES).cumsum(axis=2) / (costs[:, :, None] + later)
    return np.asarray(rates.max(axis=(1, 2)))
