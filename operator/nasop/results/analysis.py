"""What a search has shown: which decisions matter, and what to change.

scipy takes most of a second to import, so it is loaded only once a model is to be fitted.
"""

from dataclasses import dataclass

from nasop.results.edits import Advice, EditableSpace
from nasop.results.failing_parts import failing_parts
from nasop.results.plateau import plateau
from nasop.results.range_ends import range_ends
from nasop.results.run import StoredRun
from nasop.results.samples import Unclear, samples_of
from nasop.space import Space


@dataclass(frozen=True)
class Importance:
    # By the decision's path, the largest first. They add up to 1; none if the trials do not tell.
    shares: dict[str, float]
    # Why there are none, or how to read them. Mostly empty.
    note: str = ""


def importance(run: StoredRun) -> Importance:
    """For the first objective."""
    from nasop.results.sensitivity import total_effects

    try:
        shares, note = total_effects(samples_of(run.state), Space(run.state.manifest))
    except Unclear as why:
        return Importance({}, str(why))
    return Importance(dict(sorted(shares.items(), key=lambda item: -item[1])), note)


def advise(run: StoredRun) -> list[Advice]:
    """Empty unless the trials are clear about something."""
    samples, space = samples_of(run.state), EditableSpace(run.state)
    return [
        *range_ends(samples, space),
        *failing_parts(samples, space),
        *plateau(run.state, samples),
    ]
