"""What the user asks for, and whether the run in the store can be continued with it."""

from dataclasses import dataclass

from nasop.api.changes import forbidden_changes
from nasop.api.errors import SpecError
from nasop.api.spec import Spec
from nasop.engine.observe import Conclusion
from nasop.engine.state import State
from nasop.engine.state import events as e

INVALID_SPEC = "InvalidSpec"


@dataclass(frozen=True, kw_only=True)
class DesiredState:
    """What the user asks for at this moment."""

    spec: Spec | SpecError  # one that has passed check_spec, or why it has not
    owner: str
    generation: int = 0
    stopped_by: tuple[str, ...] = ()  # the flags that are not files
    stopped_trials: frozenset[int] = frozenset()  # likewise, single trials to stop


def review_spec(
    desired: DesiredState, state: State | None, now: float
) -> e.SpecApplied | Conclusion | None:
    """The event that applies the desired spec, or why it is refused, or None if it is applied."""
    if isinstance(desired.spec, SpecError):
        return Conclusion("Failed", INVALID_SPEC, str(desired.spec))
    # Where the run lives, and whether it rests, are no part of what it is.
    spec = {k: v for k, v in desired.spec.to_json().items() if k not in ("storage", "stop")}
    if state:
        if state.owner == desired.owner and state.generation >= desired.generation:
            return None
        if state.owner != desired.owner and desired.owner in state.past_owners:
            message = "Another `nasop run` or experiment has taken over this run in the store."
            return Conclusion("Failed", "TakenOver", message)
        if changes := forbidden_changes(state.written.to_json(), spec):
            return Conclusion("Failed", INVALID_SPEC, "\n".join(map(str, changes[:5])))
    return e.SpecApplied(at=now, spec=spec, owner=desired.owner, generation=desired.generation)
