"""What the user asks for, and whether the run in the store can be continued with it."""

from dataclasses import dataclass, replace

from nasop.api.errors import SpecError
from nasop.api.spec import Spec
from nasop.engine.observe import Conclusion
from nasop.engine.state import State
from nasop.engine.state import events as e
from nasop.engine.validation import backfill_of, changes_space, refusals

INVALID_SPEC = "InvalidSpec"


@dataclass(frozen=True, kw_only=True)
class DesiredState:
    """What the user asks for at this moment."""

    spec: Spec | SpecError  # one that has passed check_spec, or why it has not
    owner: str
    generation: int = 0
    stopped_by: tuple[str, ...] = ()  # the flags that are not files
    stopped_trials: frozenset[int] = frozenset()  # likewise, single trials to stop
    requests: int = 0  # that are known to be in the run's folder


def review_spec(
    desired: DesiredState, state: State | None, now: float
) -> e.SpecApplied | Conclusion | None:
    """The event that applies the desired spec, or why it is refused, or None if it is applied."""
    if isinstance(desired.spec, SpecError):
        return Conclusion("Failed", INVALID_SPEC, str(desired.spec))
    # The store's address and the stop flag are no part of the spec that the journal keeps.
    spec = {k: v for k, v in desired.spec.to_json().items() if k not in ("storage", "stop")}
    applied = e.SpecApplied(at=now, spec=spec, owner=desired.owner, generation=desired.generation)
    if state is None:
        return applied
    if state.owner == desired.owner and state.generation >= desired.generation:
        return None
    if state.owner != desired.owner and desired.owner in state.past_owners:
        message = "Another `nasop run` or experiment has taken over this run in the store."
        return Conclusion("Failed", "TakenOver", message)
    old, new = state.written, Spec.model_validate(spec)
    errors = refusals(
        old, new, {point.label for point in state.module.points} if state.module else set()
    )
    # An edit that a run survives is no reason to end the trials that are under way.
    is_under_way = state.running or any(state.trials[n].checkpoints for n in state.unfinished)
    is_mended = not is_under_way and (changes_space(old, new) or _code(old) != _code(new))
    if (errors or is_mended) and not state.has_result:
        return replace(applied, corrects=True)
    if errors:
        return Conclusion("Failed", INVALID_SPEC, "\n".join(map(str, errors[:5])))
    return replace(applied, backfill=backfill_of(old, new))


def abandon_trials(state: State, now: float) -> list[e.TrialEnded]:
    """What comes before a correction, once no worker is left."""
    return [
        e.TrialEnded(at=now, trial=number, outcome="Pruned", message="The spec was corrected.")
        for number in sorted(state.unfinished)
    ]


def _code(spec: Spec) -> object:
    return spec.trial.image, spec.trial.files, spec.trial.code
