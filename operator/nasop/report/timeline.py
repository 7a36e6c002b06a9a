"""When each trial ran, and beside which others."""

import heapq

from nasop.engine.state import Span
from nasop.report.data import ChartData, Sample
from nasop.report.figures import COLOURS, FAINT, Figure, Path, figure, lines, short

_UNITS = {"Days": 86_400, "Hours": 3600, "Minutes": 60, "Seconds": 1}
_MAX_PLOT_HEIGHT = 520


def timeline(data: ChartData, sample: Sample) -> Figure:
    every = [(span, number) for number, own in data.spans.items() for span in own]
    if not every:
        return figure([], "", "")
    every.sort(key=lambda entry: entry[0].started)
    start, end = every[0][0].started, max(span.ended for span, _ in every)
    unit = next((name for name, size in _UNITS.items() if end - start > 3 * size), "Seconds")
    lanes = _lanes([span for span, _ in every])
    thickness = max(1.0, min(22.0, _MAX_PLOT_HEIGHT / (max(lanes) + 1)))
    gap = (end - start) / 600  # which tells one trial from the next

    def bar(lane: int, since: float, until: float) -> list[tuple[float | None, int]]:
        return [(short((time - start) / _UNITS[unit]), lane) for time in (since, until)]

    paths: dict[str, list[Path]] = {}
    for (span, number), lane in zip(every, lanes, strict=True):
        if not sample.has(number):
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
    made = figure(
        traces, f"{unit} since the start", "Slot", int(110 + thickness * (max(lanes) + 1))
    )
    made["layout"]["yaxis"] |= {"range": [max(lanes) + 0.6, -0.6], "tickformat": "d"}
    made["layout"]["yaxis"] |= {"showgrid": False, "dtick": 1 + max(lanes) // 12}
    return made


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
