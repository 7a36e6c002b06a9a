"""The lines of a run's search.log."""

from datetime import UTC, datetime

from nasop.engine.runtime import trial_tag
from nasop.engine.state import State
from nasop.engine.state import events as e
from nasop.engine.util import printable
from nasop.engine.validation import SUPERNET


def log_line(state: State, event: e.Notable) -> str:
    text = printable(_describe(state, event)).rstrip().replace("\n", "\n    ")
    return f"{datetime.fromtimestamp(event.at, UTC):%Y-%m-%dT%H:%M:%SZ} {text}\n"


def _describe(state: State, event: e.Notable) -> str:
    match event:
        case e.SpecApplied() if event.corrects:
            return "The spec was corrected, and the search begins again."
        case e.SpecApplied():
            return "The spec was applied."
        case e.StopChanged():
            return f"Stopped by {', '.join(event.flags)}." if event.flags else "Resumed."
        case e.Halted():
            return f"Halted ({event.reason}): {event.message}"
        case e.Warned():
            return f"Warning: {event.message}"
        case e.NodeReadmitted():
            return f"Node {event.node} may be used again."
        case e.PointSkipped() | e.NodeAvoided():
            return event.message
        case e.Notified():
            return event.problem or f"The webhook was told that the run has {event.event}."
        case e.StageEntered():
            return f"The {event.stage} stage begins."
        case e.TrialCreated() if event.stage == SUPERNET:
            return f"Trial {event.trial} is the supernet."
        case e.TrialCreated():
            tag = trial_tag(event.trial, event.decisions, event.value_format)
            again = "" if event.retry_of is None else f", a retry of trial {event.retry_of}"
            return f"Trial {event.trial} is {tag}{again}."
        case e.AttemptStarted():
            return f"{_subject(event.trial)} started in worker {event.worker}."
        case e.TrialPaused():
            return f"Trial {event.trial} was paused by the scheduler. {event.message}"
        case e.TrialResumed():
            return f"Trial {event.trial} was resumed by the scheduler."
        case e.TrialSetBack():
            return f"{_subject(event.trial)} was {event.kind}: {event.message}"
        case e.TrialEnded():
            metric = state.spec.objectives[0].metric
            score = state.trials[event.trial].metrics.get(metric)
            cause = f" as {event.cause}" if event.cause else ""
            result = "" if score is None else f" with {metric}={score:.6g}"
            return f"Trial {event.trial} {event.outcome}{cause}{result}. {event.message}"


def _subject(work: e.WorkId) -> str:
    return "An auxiliary task" if work is None else f"Trial {work}"
