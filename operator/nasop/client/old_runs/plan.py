"""Which of the chosen runs may be trimmed or deleted, and what must stay. It changes nothing."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from nasop.client.old_runs.references import Reference
from nasop.client.old_runs.survey import Surveyed
from nasop.engine.state.events import CheckpointsSwept


@dataclass
class Step:
    run: Surveyed
    refusal: str | None = None
    swept: list[CheckpointsSwept] = field(default_factory=list)  # by a trim
    size: int = 0
    notes: list[str] = field(default_factory=list)


def plan_trim(chosen: list[Surveyed], runs: list[Surveyed]) -> list[Step]:
    steps = []
    for run in chosen:
        needs = list(_references_to(run, runs))
        whole = (_needs(*each) for each in needs if each[1].trial is None and _binds(*each))
        steps.append(step := Step(run, run.in_use or run.problem or next(whole, None)))
        if step.refusal:
            continue
        spare = {event.trial: event for event in run.spare}
        needs = [each for each in needs if each[1].trial in spare]
        kept = {each[1].trial: _needs(*each) for each in needs if _binds(*each)}
        step.swept = [event for trial, event in spare.items() if trial not in kept]
        step.size = sum(run.weights[event.trial] for event in step.swept)
        step.notes = [f"Trial {trial} is kept: {kept[trial]}." for trial in spare if trial in kept]
        step.notes += _losses([each for each in needs if each[1].trial not in kept])
    return steps


def plan_delete(chosen: list[Surveyed], runs: list[Surveyed], is_named: bool) -> list[Step]:
    """A run comes after those that need it. One that is unreadable goes only if it `is_named`."""
    steps, left = [], list(runs)
    waiting = [run for run in chosen if not run.in_use and (is_named or not run.problem)]
    while free := [run for run in waiting if not _all_needs(run, left)]:
        steps += [Step(run, size=run.size) for run in free]
        waiting, left = ([run for run in each if run not in free] for each in (waiting, left))
    for step in steps:
        step.notes = _losses(list(_references_to(step.run, left)))
    unnamed = "it cannot be read, so it goes only if named with --run"
    return steps + [
        Step(run, run.in_use or _all_needs(run, left) or unnamed) for run in chosen if run in left
    ]


def _references_to(run: Surveyed, runs: list[Surveyed]) -> Iterator[tuple[Surveyed, Reference]]:
    for other in runs:
        for reference in sorted(other.references, key=str) if other is not run else ():
            if reference.is_to(run.name, run.run):
                yield other, reference


def _binds(other: Surveyed, reference: Reference) -> bool:
    return bool(other.in_use) or not reference.is_optional


def _needs(other: Surveyed, reference: Reference) -> str:
    return f"{other.label} needs it for {reference.field}"


def _all_needs(run: Surveyed, runs: list[Surveyed]) -> str:
    return "; ".join(sorted({_needs(*each) for each in _references_to(run, runs) if _binds(*each)}))


def _losses(needs: list[tuple[Surveyed, Reference]]) -> list[str]:
    return [
        f"{label} was warm-started from it. If that goes on, it cannot inherit these weights."
        for label in sorted({other.label for other, _ in needs})
    ]
