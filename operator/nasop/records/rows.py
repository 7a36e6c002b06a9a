"""One step of a trial, and how new steps join those already on file."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from nasop.protocol import Histogram, Metrics

# The files are rewritten whole, as S3 cannot append. This bounds what that costs.
MAX_ROWS = 5000
MAX_HISTOGRAM_ROWS = 200


@dataclass(frozen=True, slots=True)
class Row:
    report: int  # counts the trial's recorded steps, over all attempts
    step: int
    attempt: int
    time: float
    metrics: Metrics
    histograms: dict[str, Histogram] = field(default_factory=dict)

    def amends(self, earlier: "Row") -> bool:
        """Whether it is the same report again, with metrics that came late."""
        same_step = (self.step, self.attempt) == (earlier.step, earlier.attempt)
        return same_step and self.metrics.items() > earlier.metrics.items()


def joined(written: list[Row], fresh: Iterable[Row]) -> list[Row]:
    """One curve: an attempt replaces the steps that it repeats. Joining twice changes nothing."""
    rows = list(written)
    for row in fresh:
        if rows and row.report <= rows[-1].report:
            continue
        if rows and row.attempt != rows[-1].attempt:
            rows = [earlier for earlier in rows if earlier.step < row.step]
        elif rows and row.amends(rows[-1]):
            row = replace(row, histograms=rows.pop().histograms)
        rows.append(row)
    rows = _thinned(rows, MAX_ROWS)
    detailed = _thinned([row for row in rows if row.histograms], MAX_HISTOGRAM_ROWS)
    kept = {row.report for row in detailed}
    return [row if row.report in kept else replace(row, histograms={}) for row in rows]


def _thinned(rows: list[Row], limit: int) -> list[Row]:
    """Keeps the first and the last, and spaces the others evenly."""
    if len(rows) <= limit:
        return rows
    first = rows[0].report
    # A power of two, so that a row which is kept now is not the first to go next time.
    width = 1 << ((rows[-1].report - first) // (limit - 1)).bit_length()
    by_stretch = {(row.report - first) // width: row for row in reversed(rows[:-1])}
    return [*reversed(by_stretch.values()), rows[-1]]
