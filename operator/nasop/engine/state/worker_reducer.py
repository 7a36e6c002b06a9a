"""The part of the reducer that concerns workers, and their attempts at trials and tasks."""

import hashlib
import json

from nasop.api.trial import TrialSpec
from nasop.engine.state import checkpoint_reducer, node_reducer, usage
from nasop.engine.state import events as e
from nasop.engine.state.state import State, Worker
from nasop.engine.state.work import Attempt, TrialState, Work
from nasop.store import manifests


def launch(state: State, event: e.WorkerLaunched) -> None:
    state.next_worker = event.worker + 1
    worker = state.workers[event.worker] = Worker(
        number=event.worker,
        trials=[],
        gpus=event.gpus,
        launched=event.at,
        ranks=event.ranks,
        pods=event.pods,
        reuse=event.reuse,
        has_launcher=event.has_launcher,
        outdated=event.checkpoints < manifests.VERSION,
        resources=event.resources,
        files=_version_of(state.spec.trial),
    )
    assign(state, worker, event)


def assign(state: State, worker: Worker, event: e.WorkerLaunched | e.WorkerAssigned) -> None:
    release(state, worker)
    worker.trials, worker.aux_task, worker.has_claimed = event.trials, event.aux_task, False
    worker.assigned = worker.assigned if event.at is None else event.at
    if event.aux_task:
        state.auxiliary.worker, state.auxiliary.task = worker.number, event.aux_task
    for trial in (state.trials[number] for number in event.trials):
        trial.worker, trial.is_packed = worker.number, len(event.trials) > 1


def release(state: State, worker: Worker) -> None:
    for work in state.work_of(worker):
        work.worker, work.is_packed = None, False


def start_attempt(state: State, work: Work, event: e.AttemptStarted) -> None:
    assert work.attempt is None
    worker = state.workers[event.worker]
    if event.instance not in worker.instances:
        worker.instances.append(event.instance)
    worker.has_claimed, worker.node = True, event.node
    sharers = sum(other is work or not state.is_done(other) for other in state.work_of(worker))
    work.attempts += 1
    work.attempt = Attempt(
        instance=event.instance,
        started=event.at,
        seen=event.at,
        gpus=worker.gpus / sharers,
        step=event.after_step,
        after_step=event.after_step,
    )
    if isinstance(work, TrialState):
        work.node = event.node
        node_reducer.note_start(state, worker, work)
        work.writer = max(worker.number, work.writer + 1)
        if not event.after_step:  # else a program goes on from its own folder
            usage.lose_unsaved_work(state, work)
        if state.busy_since is None:
            state.busy_since = max(event.at, state.busy_until)
        state.running.add(work.number)
        if worker.code is None:
            worker.unmarked.append(work.number)
        else:
            _mark(state, work, worker)


def note_code(state: State, worker: Worker, version: str) -> None:
    worker.code, unmarked, worker.unmarked = version, worker.unmarked, []
    for number in unmarked:
        _mark(state, state.trials[number], worker)


def _mark(state: State, trial: TrialState, worker: Worker) -> None:
    if version := " ".join(filter(None, [worker.code, worker.files])):
        state.code_versions.setdefault(version, trial.number)
        if not (trial.code or "").endswith(version):
            trial.code = f"{trial.code}, then {version}" if trial.code else version


def _version_of(settings: TrialSpec) -> str:
    if not (settings.files or settings.code):
        return ""
    content = json.dumps([settings.files, settings.code], sort_keys=True).encode()
    return f"files@{hashlib.sha256(content).hexdigest()[:12]}"


def start_from_nothing(state: State, trial: TrialState) -> None:
    assert trial.attempt
    trial.attempt.step = trial.attempt.after_step = 0
    usage.lose_unsaved_work(state, trial)


def end_attempt(state: State, work: Work, event: e.AttemptEnded) -> None:
    at, attempt, work.attempt = event.at, work.attempt, None
    assert attempt
    work.seconds += max(0.0, at - attempt.started)
    work.gpu_seconds += attempt.gpu_seconds(at)
    if isinstance(work, TrialState):
        _charge(state, work, attempt, at)
        work.is_tidy = event.is_tidy and work.attempts == 1
        may_have_left_some = state.runtime.speaks_protocol and not work.is_tidy
        if may_have_left_some or (work.checkpoints and (work.outcome or work.is_tidy)):
            checkpoint_reducer.mark_unswept(state, work)


def note_retry(state: State, work: Work, event: e.TrialSetBack) -> None:
    if event.memory and isinstance(work, TrialState):
        work.memory, work.must_be_alone = event.memory, True
    if work.number not in state.paused:  # which was meant to lose its worker
        work.retry = event
        work.retries += 1
        work.kills += event.kind == "killed"
        work.must_be_alone |= work.is_packed and event.kind == "killed"


def _charge(state: State, trial: TrialState, attempt: Attempt, at: float) -> None:
    """To the run's budgets."""
    state.gpu_seconds += attempt.gpu_seconds(at)
    usage.settle_attempt(state, trial, attempt, at)
    if trial.is_packed and trial.worker is not None:
        _share_out(attempt, state.trials_of(state.workers[trial.worker]), at)
    if trial.outcome:
        state.finished_seconds += max(0.0, at - attempt.started)
    state.running.discard(trial.number)
    state.busy_until = max(state.busy_until, at)
    if not state.running and state.busy_since is not None:
        state.busy_seconds += max(0.0, state.busy_until - state.busy_since)
        state.busy_since = None


def _share_out(leaver: Attempt, pack: list[TrialState], at: float) -> None:
    """Those that stay in a pack pay for all of its GPUs."""
    stayers = [t.attempt for t in pack if t.attempt and t.attempt.instance == leaver.instance]
    for attempt in stayers:
        # Endings that are found in the store come in any order.
        since = max(at, attempt.share_since)
        attempt.charged, attempt.share_since = attempt.gpu_seconds(since), since
        attempt.gpus += leaver.gpus / len(stayers)
