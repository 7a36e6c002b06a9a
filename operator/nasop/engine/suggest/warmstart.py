"""The results that a search starts with: its members, and what fits it of earlier runs."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace
from typing import Any

from nasop.api.errors import SpecError
from nasop.api.origins import Member
from nasop.api.spec import Spec
from nasop.engine.runtime import runtime_of
from nasop.engine.state import State, TrialState, find_earlier, losses
from nasop.engine.state import events as e
from nasop.engine.suggest.observations import config_result
from nasop.engine.util import printable
from nasop.engine.validation import problem_of
from nasop.protocol import Metrics, Start
from nasop.search import check_search
from nasop.space import Decision, Space
from nasop.space.values import as_number, canonical
from nasop.store import Store

MAX_TRIALS = 2000
MAX_REASONS = 20


def warm_start(spec: Spec, root: Store, folder: str) -> e.WarmStarted:
    """`folder` is this run's. Raises StoreError, or SpecError for a run that cannot be read."""
    space, namespace = Space(spec), folder.split("/")[0]
    fitting = [_member(spec, space, member, namespace) for member in spec.search.members]
    skipped: Counter[str] = Counter()
    for index, source in enumerate(spec.search.warm_start):
        field = f"spec.search.warmStart[{index}]"
        journal, state = find_earlier(root, folder, source.name, source.run, field)
        run = "/".join(journal.store.url.split("/")[-3:])
        earlier = Space(state.manifest)
        results = []
        for config in state.searched:
            found = _fit(spec, space, earlier, state, config, run)
            if isinstance(found, str):
                skipped[printable(f"{source.name}: {found}")] += 1
            else:
                results.append(replace(found, source=index))
        share = MAX_TRIALS // len(spec.search.warm_start)
        if len(results) > share:
            skipped[f"not among the best {share}"] += len(results) - share
            results.sort(key=lambda one: (not one.metrics, losses(spec, one.metrics)[0] or 0))
        fitting += results[:share]
    reasons = dict(skipped.most_common(MAX_REASONS))
    if rest := skipped.total() - sum(reasons.values()):
        reasons["other reasons"] = rest
    return e.WarmStarted(trials=fitting, skipped=reasons)


def given_result(
    spec: Spec, space: Space, source: int, parameters: dict[str, Any], metrics: Metrics
) -> e.ConfigResult | None:
    """One that a caller brings from an earlier search. None if it says nothing of this space."""
    searched = {k: v for k, v in parameters.items() if k in space.searched_parameters}
    try:
        decisions, fits = space.replay(searched).decisions, True
    except SpecError:
        decisions, fits = space.overlap(parameters), False
    has_failed = metrics.get(spec.objectives[0].metric) is None
    result = e.ConfigResult(
        decisions=decisions,
        state="failed" if has_failed else "succeeded",
        metrics=metrics,
        step=0,
        source=source,
        fits=fits,
    )
    return result if decisions else None


def _member(spec: Spec, space: Space, member: Member, namespace: str) -> e.ConfigResult:
    weights = None
    if member.checkpoint:
        name, run, folder = member.checkpoint.split("/", 2)
        weights = Start(checkpoint=folder, run=f"{namespace}/{name}/{run}", is_optional=True)
    return e.ConfigResult(
        decisions=space.replay(member.decisions).decisions,
        state="succeeded",
        metrics={name: as_number(member.metrics.get(name)) for name in spec.steering_metrics},
        step=0,
        weights=weights,
    )


def _fit(
    spec: Spec, space: Space, earlier: Space, state: State, config: int, run: str
) -> e.ConfigResult | str:
    """The config in this run's terms, or why it is of no use."""
    found, trial, metric = (
        config_result(state, config),
        state.repeats_of(config)[0],
        spec.objectives[0],
    )
    if trial.inherits:
        return "it went on from another trial's checkpoint"
    if found.state != "failed" and found.metrics.get(metric.metric) is None:
        return f"it has no {metric.metric}"
    try:
        decisions, fits = _decisions(space, earlier, state, trial), True
    except SpecError as error:
        decisions, fits = space.overlap(trial.current_decisions | trial.parameters), False
        if not (decisions and check_search(problem_of(spec, space)).takes_misfits):
            return f"its {error.path.removeprefix('spec.')} does not fit this space"
    kept = {name: value for name, value in found.metrics.items() if name in spec.steering_metrics}
    kind = "pruned" if found.state == "unfinished" else found.state
    folder = trial.kept if runtime_of(spec).can_start_from(state.runtime) else None
    weights = Start(checkpoint=folder, run=run, is_optional=True) if folder else None
    return replace(found, decisions=decisions, metrics=kept, state=kind, weights=weights, fits=fits)


def _decisions(space: Space, earlier: Space, state: State, trial: TrialState) -> dict[str, Any]:
    """Named parameters go by their values, as their choices may have been rearranged."""
    decisions = trial.decisions if trial.is_outside else trial.current_decisions
    with suppress(SpecError):
        same = space.replay(decisions)
        if canonical(same.parameters) == canonical(trial.parameters):
            return same.decisions
    inline = {}

    def note(decision: Decision) -> Any:
        if decision.path not in decisions:
            raise SpecError(decision.path, "has no value")
        # Not by its path: a parameter may itself be named model or training.
        if not decision.field.startswith("spec.parameters."):
            inline[decision.path] = decisions[decision.path]
        return decisions[decision.path]

    (Space(state.manifest_of(trial)) if trial.is_outside else earlier).resolve(note)
    # What is a constant in both runs, such as a path, is no more compared than the program is.
    names = earlier.searched_parameters | space.searched_parameters
    searched = {name: value for name, value in trial.parameters.items() if name in names}
    return space.replay(inline | searched).decisions
