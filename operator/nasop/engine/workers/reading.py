"""What goes with reading a program's output, whether that comes from a log or from a sidecar."""

import asyncio
import time

from nasop.engine.observe import RunContext
from nasop.engine.runtime import OutputParser, mixed_units
from nasop.engine.state import State, TrialState
from nasop.engine.util import compute
from nasop.protocol import Update
from nasop.protocol.output import Action

TURN = 0.02  # the seconds of parsing after which others get the loop


async def parse_off_loop(
    parser: OutputParser, lines: list[tuple[int, bytes]]
) -> list[Update | None]:
    """Without holding up the loop. RE2 ends, but a single line can take it seconds."""
    if parser.has_patterns and lines:
        return await compute("patterns", lambda: [parser.parse(*line) for line in lines])
    updates, began = [], time.monotonic()
    for line in lines:
        updates.append(parser.parse(*line))
        if time.monotonic() > began + TURN:
            await asyncio.sleep(0)
            began = time.monotonic()
    return updates


def warn_of_lines(context: RunContext, trial: int, parser: OutputParser) -> None:
    warnings, units = dict(parser.warnings), context.observer.units
    for name, unit in parser.units.items():
        if units.setdefault(name, unit) != unit:
            warnings.setdefault("units", mixed_units(name, units[name], unit))
    for kind, message in warnings.items():
        context.warn(kind, f"Trial {trial} {message}")


def latest_step(updates: list[Update]) -> int:
    """By the SDK's own count."""
    steps = (update.metrics.get("step") for update in updates)
    return max((step for step in steps if isinstance(step, int)), default=0)


def answer_for(state: State, trial: TrialState) -> Action:
    """To a script with the SDK that has reported a step."""
    if trial.outcome == "Succeeded":
        return "finish"
    return "stop" if trial.outcome or trial.number in state.paused else "continue"
