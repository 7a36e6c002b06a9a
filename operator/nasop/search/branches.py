"""A search that has settled in one branch of a conditional space gives the others their turn."""

from typing import NamedTuple

import numpy as np

from nasop.search.axis import Floats
from nasop.search.encoding import Encoding
from nasop.search.history import History, Mask

# It has settled if so many results have gained less than this share of the best one's lead.
PATIENCE, MIN_GAIN = 12, 0.02
SHARE = 0.6  # of the configs, while it has
MIN_RESULTS = 3


class Branch(NamedTuple):
    gate: int  # a column
    value: float

    def holds(self, rows: Floats) -> Mask:
        return np.asarray(rows[:, self.gate] == self.value)


def other_branch(history: History, encoding: Encoding, rng: np.random.Generator) -> Branch | None:
    """One that the best result is not in, or None to search the whole space."""
    scored = np.flatnonzero(history.is_scored)
    losses = history.losses[scored, 0]
    if not encoding.gates or history.losses.shape[1] > 1 or len(scored) < 2 * PATIENCE:
        return None
    gain, lead = losses[:-PATIENCE].min() - losses.min(), np.quantile(losses, 0.9) - losses.min()
    if gain > MIN_GAIN * lead or rng.random() > SHARE:
        return None
    rows, best = history.rows[scored], history.rows[scored[losses.argmin()]]
    gate = int(rng.choice(encoding.gates))
    # The best of each other value, so that the most promising branch comes most often.
    others = rows[np.argsort(losses), gate]
    values = dict.fromkeys(others[(others != best[gate]) & ~np.isnan(others)].tolist())
    known = [v for v in values if (others == v).sum() >= MIN_RESULTS]
    return Branch(gate, known[(rng.geometric(0.6) - 1) % len(known)]) if known else None
