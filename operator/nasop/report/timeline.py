"""When each trial ran, and beside which others."""

import heapq
from itertools import accumulate

from nasop.engine.state import Span
from nasop.report.data import ChartData, Subset
from nasop.report.figures import COLOURS, FAINT, Figure, Path, figure, lines, short

_UNITS = {"Days": 86_400, "Hours": 3600, "Minutes": 60, "Seconds": 1}
_MAX_PLOT_HEIGHT = 520


def timeline(data: ChartData, subset: Subset) -> Figure:
    every = [(span, number) for number, own in data.spans.items() for span in own]
    if not every:
        return figure([], "", "")
    every.sort(key=lambda entry: entry[0].started)
    shifts = _long_pauses([span for span, _ in every])
    every = [(_earlier(span, by), n) for (span, n), by in zip(every, shifts, strict=True)]
    start, end = every[0][0].started, max(span.ended for span, _ in every)
    unit = next((name for name, size in _UNITS.items() if end - start > 3 * size), "Seconds")
    lanes = _lanes([span for span, _ in every])
    thickness = max(1.0, min(22.0, _MAX_PLOT_HEIGHT / (max(lanes) + 1)))
    gap = (end - start) / 600  # which tells one trial from the next

    def bar(lane: int, since: float, until: float) -> list[tuple[float | None, int]]:
        return [(short((time - start) / _UNITS[unit]), lane) for time in (since, until)]

    paths: dict[str, list[Path]] = {}
    for (span, number), lane in zip(every, lanes, strict=True):
        if not subset.has(number):
            continue
        trial = data.run.state.trials[number]
        if span.began > span.started:
            paths.setdefault("Start-up", []).append((bar(lane, span.started, span.began), trial))
        until = span.ended - min(gap, (span.ended - span.began) / 10)
        paths.setdefault(trial.state, []).append((bar(lane, span.began, until), trial))
    traces = (
        lines(name, colour, paths.get(name, []), width=thickness * 0.75) | {"hoverinfo": "text"}
        for name, colour in ({"Start-up": FAINT} | COLOURS).items()
    )
    title = f"{unit} since the start{', less long pauses' * bool(shifts[-1])}"
    made = figure(traces, title, "Slot", int(110 + thickness * (max(lanes) + 1)))
    made["layout"]["yaxis"] |= {"range": [max(lanes) + 0.6, -0.6], "tickformat": "d"}
    made["layout"]["yaxis"] |= {"showgrid": False, "dtick": 1 + max(lanes) // 12}
    return made


def _long_pauses(spans: list[Span]) -> list[float]:
    """Their sum before each span. A search that goes on a day later would be two thin lines."""
    ends = list(accumulate((span.ended for span in spans), max))
    pauses = [0, *(max(0, span.started - end) for span, end in zip(spans[1:], ends, strict=False))]
    busy = ends[-1] - spans[0].started - sum(pauses)
    return list(accumulate(pause - busy / 20 if pause > busy else 0 for pause in pauses))


def _earlier(span: Span, by: float) -> Span:
    if not by:
        return span
    return span._replace(started=span.started - by, began=span.began - by, ended=span.ended - by)


def _lanes(spans: list[Span]) -> list[int]:
    """Each takes the lowest lane that is free when it starts."""
    lanes, free = [], list[int]()
    taken: list[tuple[float, int]] = []
    for span in spans:
        # A warm worker's next attempt is dated from a moment before the end of its last.
        while taken and taken[0][0] <= span.started + min(0.5, (span.ended - span.started) / 2):
            heapq.heappush(free, heapq.heappop(taken)[1])
        lanes.append(heapq.heappop(free) if free else len(taken))
        heapq.heappush(taken, (span.ended, lanes[-1]))
    return lanes
