"""Finds a run in a store and reads its trials."""

import bisect
import math
import time
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

from nasop.api.spec import Spec
from nasop.api.status import Status
from nasop.api.units import counted, format_duration
from nasop.engine.decide import due_task
from nasop.engine.observe import ObservedState
from nasop.engine.runtime import trial_tag
from nasop.engine.state import (
    NotFound,
    Result,
    Span,
    State,
    TrialState,
    best_result,
    catch_up,
    finalists,
    find_state,
    loss,
    pareto_front,
    rank,
    read_versions,
    result_of,
)
from nasop.engine.status import RunFacts, build_status, log_line
from nasop.engine.suggest import conclude, why_no_retry
from nasop.engine.validation import SEARCH
from nasop.records.files import read_rows
from nasop.records.rows import Row, joined
from nasop.store import Store, layout
from nasop.store.journal import Journal

# An engine with running trials writes at least once a minute.
ABANDONED_AFTER = 180.0
FINAL_PHASES = ("Stopped", "Succeeded", "Failed")


@dataclass(frozen=True)
class StoredRun:
    """Its journal is loaded once, by `find_run`. `refresh` reads only what is new."""

    root: Store
    journal: Journal
    state: State

    @property
    def store(self) -> Store:
        """The run's own folder."""
        return self.journal.store

    @property
    def namespace(self) -> str:
        return self.store.url.split("/")[-3]

    @property
    def name(self) -> str:
        return self.store.url.split("/")[-2]

    @property
    def is_from_cluster(self) -> bool:
        """Whether an operator ran it last. A resource's uid has dashes, and a runner's id none."""
        return "-" in self.state.owner

    def beside(self, run: str) -> Store:
        """The folder of another run of this store, or without `run` its own."""
        return self.root.child(run) if run else self.store

    def refresh(self) -> None:
        catch_up(self.journal, self.state)

    def status(self) -> Status:
        """As far as the journal tells. Only an engine knows why a trial waits."""
        state = self.state
        seen = max([state.progressed, *(attempt.seen for _, attempt in state.all_open_attempts())])
        observed = ObservedState(now=seen, workers={}, awake_since=seen)
        conclusion = conclude(state, observed)[0]
        facts = RunFacts(
            conclusion=conclusion,
            stop_flags=state.stopped_by,
            is_pausing=bool(conclusion or state.stopped_by),
            is_idle=not state.workers,
            is_settled=not (state.workers or due_task(state, observed, conclusion)),
        )
        status = build_status(state, observed, self.store.url, facts)
        if state.running and (silence := time.time() - seen) > ABANDONED_AFTER:
            message = f"Nothing has been recorded for {format_duration(silence)}. Is it still run?"
            return status.model_copy(update={"reason": "Unattended", "message": message})
        return status

    def trial(self, number: int | None) -> TrialState:
        """Without a number, the best. Raises NotFound."""
        if number is None:
            if (result := best_result(self.state)) is None:
                raise NotFound(self.no_best_message())
            return result.trial
        if not 0 <= number < len(self.state.trials):
            count = counted(len(self.state.trials), "trial")
            raise NotFound(f"{self.name} has no trial {number}: it has {count}, counted from 0")
        return self.state.trials[number]

    def draw_of(self, trial: TrialState) -> tuple[Spec, dict[str, Any]]:
        """A manifest whose space holds the trial's config, and the decisions that give it there."""
        manifest, earlier = self.state.manifest, self.state.manifest_of(trial)
        if not trial.is_outside:
            return manifest, trial.current_decisions
        added = (manifest.parameters.keys() & trial.parameters.keys()) - trial.decisions.keys()
        constants = {name: {"const": trial.parameters[name]} for name in added}
        space = {name: getattr(earlier, name) for name in ("model", "training")}
        return manifest.model_copy(
            update=space | {"parameters": constants | earlier.parameters}
        ), trial.decisions

    def marks_of(self, trial: TrialState) -> list[str]:
        """What sets it apart from an ordinary trial of the search."""
        holder = self.state.holder_of(trial)
        marks = {
            trial.stage: trial.stage != SEARCH,
            f"retry of {trial.retry_of}": trial.retry_of is not None,
            f"replaced by {holder.number}": holder.number > trial.number,
            "outside the space": trial.is_outside,
        }
        return [mark for mark, holds in marks.items() if holds]

    def no_best_message(self) -> str:
        within = " within spec.constraints" if self.state.spec.constraints else ""
        return f"{self.name} has no trial with a score{within}"

    def checkpoint_of(self, number: int | None) -> str:
        """The folder of the one that scores the trial. Raises NotFound."""
        trial = self.trial(number)
        if trial.checkpoint:
            return trial.checkpoint
        swept = "checkpoints.keepTop had no place for it, or the run was trimmed"
        why = swept if trial.was_swept else "it has saved none"
        raise NotFound(f"trial {trial.number} has no checkpoint in the store: {why}")

    def failed_trials(self) -> list[int]:
        """Those that can be tried again, and have not been."""
        failed = (trial.number for trial in self.state.trials if trial.outcome == "Failed")
        return [number for number in failed if not why_no_retry(self.state, number)]

    def best_first(self, trials: Iterable[TrialState]) -> list[TrialState]:
        return sorted(trials, key=partial(rank, self.state))

    def ranked(self) -> list[TrialState]:
        """Those that could be the best, which comes first."""
        trials = self.best_first(self.state.trials)
        count = bisect.bisect_left(trials, math.inf, key=lambda trial: rank(self.state, trial)[0])
        return trials[:count]

    def result_of(self, trial: TrialState) -> Result | None:
        """That of its config, whose repeats are averaged."""
        return result_of(self.state, trial.config_number)

    def results(self) -> list[Result]:
        """One for each config that has a score."""
        return [r for config in range(self.state.configs) if (r := result_of(self.state, config))]

    def pareto_front(self) -> list[Result]:
        return pareto_front(self.state)

    def finalists(self, count: int) -> list[Result]:
        return finalists(self.state, count)

    def curve_of(self, trial: TrialState) -> list[tuple[int, float]]:
        """The first objective by step, thinned. The trial's metrics.jsonl has every step."""
        objective = self.state.spec.objectives[0]
        return [(step, loss(objective, point[0] or 0)) for step, point in trial.curve]

    def rows(self, trial: TrialState) -> list[Row]:
        """Every step, with those that are still to be written."""
        written = read_rows(self.store.child(layout.records_folder(tag_of(trial))))
        return joined(list(written), trial.unwritten)

    def spans(self) -> dict[int, list[Span]]:
        """By trial, with any open attempt as far as it is known to have run."""
        spans = {trial.number: trial.spans for trial in self.state.trials}
        for trial, attempt in self.state.open_attempts():
            seen = max(attempt.seen, attempt.began or 0)
            began = attempt.began or attempt.started
            latest = Span(trial.worker, attempt.started, began, seen, attempt.gpu_seconds(seen))
            spans[trial.number] = [*trial.spans, latest]
        return spans

    def versions(self) -> dict[str, list[str]]:
        return read_versions(self.store)

    def search_log(self) -> bytes:
        """With the lines that are still to be written."""
        state = self.state
        written = (self.store.get(layout.SEARCH_LOG) or b"")[: state.log_size]
        return written + "".join(log_line(state, event) for event in state.unlogged).encode()

    def trials(self, best_first: bool = False) -> list[dict[str, Any]]:
        trials = self.best_first(self.state.trials) if best_first else self.state.trials
        return [self.describe(trial) for trial in trials]

    def best(self) -> dict[str, Any] | None:
        result = best_result(self.state)
        return self.describe(result.trial) if result else None

    def front(self) -> list[dict[str, Any]]:
        return [self.describe(result.trial) for result in self.pareto_front()]

    def describe(self, trial: TrialState) -> dict[str, Any]:
        """The trial as JSON. These keys are public."""
        result = self.result_of(trial) if len(self.state.repeats[trial.config_number]) > 1 else None
        return {
            "number": trial.number,
            "tag": tag_of(trial),
            "state": trial.state,
            "parameters": trial.parameters,
            "decisions": trial.current_decisions or trial.decisions,
            "config": trial.config,
            "seed": trial.seed,
            "stage": trial.stage,
            "parents": trial.parents,
            "retryOf": trial.retry_of,
            "outsideSpace": trial.is_outside,
            "code": trial.code,
            "metrics": trial.metrics,
            "meanMetrics": result and result.metrics,
            "testMetrics": trial.test.metrics if trial.test else None,
            "measuredLatency": trial.timing and trial.timing.milliseconds,
            "step": trial.scored.number if trial.scored else None,
            "attempts": trial.attempts,
            "seconds": round(trial.seconds, 3),
            "gpuSeconds": round(trial.gpu_seconds, 3),
            "checkpoint": trial.kept and f"{self.store.url}/{trial.kept}",
            "checkpointNote": trial.checkpoint_note,
            "log": trial.log and f"{self.store.url}/{trial.log}",
            "cause": trial.cause,
            "message": trial.message or (trial.retry.message if trial.retry else ""),
        }


def tag_of(trial: TrialState) -> str:
    return trial_tag(trial.number, trial.decisions, trial.value_format)


def find_run(root: Store, namespace: str, name: str, run: str | None = None) -> StoredRun:
    """Without `run`, the one whose spec was applied last. Raises NotFound."""
    return StoredRun(root, *find_state(root, namespace, name, run))
