"""Tells a broken node from bad configs. Retrying its failed trials elsewhere settles it."""

from collections import Counter

from nasop.api.units import counted, format_duration
from nasop.engine.decide.plan import ReconcilePlan
from nasop.engine.observe import ObservedState
from nasop.engine.runtime import Exited
from nasop.engine.state import State
from nasop.engine.state import events as e
from nasop.engine.suggest import retries

AVOID_FOR = 3600.0
MIN_STREAK = 3
CHANCE = 0.001  # of such a streak on a sound node
_MIN_FAILURE_RATE = 0.05
# What CUDA, torch, nvidia-smi and NVIDIA's runtime and plug-in say of faults that no config causes.
_HARDWARE_FAULTS = (
    "uncorrectable ECC error",
    "uncorrectable NVLink error",
    "fallen off the bus",
    "GPU is lost",
    "CUDA unknown error",
    "CUDA-capable device(s) is/are busy or unavailable",
    "Unable to determine the device handle",
    "nvml error: unknown error",
    "unable to get device link information",
)


def watch_nodes(plan: ReconcilePlan, state: State, observed: ObservedState) -> None:
    for node, streak in state.streaks.items():
        if why := _suspicion(state, node, streak):
            _avoid(plan, state, node, why)
            return
    for view in observed.workers.values():  # a container that never starts fails no trial
        if not (isinstance(view, Exited) and view.node) or view.node in state.avoided:
            continue
        if fault := _hardware_fault(view.message):
            _avoid(plan, state, view.node, f'a container could not start there: "{fault}"')
            return
    for node, event in state.avoided.items():
        again = (state.latest_retry(state.trials[number]) for number in event.trials)
        is_innocent = all(trial.cause and trial.node != node for trial in again)
        if (event.trials and is_innocent) or plan.is_due(event.at + AVOID_FOR):
            plan.events.append(e.NodeReadmitted(at=plan.now, node=node))


def _avoid(plan: ReconcilePlan, state: State, node: str, why: str) -> None:
    streak = state.streaks.get(node, [])
    message = (
        f"Node {node} is avoided for {format_duration(AVOID_FOR)}, as {why}. "
        "The trials that failed there run again, and are no results."
    )
    avoided = e.NodeAvoided(
        at=plan.now, node=node, trials=streak, next_trial=len(state.trials), message=message
    )
    plan.events += [avoided, *retries(state, streak, plan.now)]


def _hardware_fault(message: str) -> str | None:
    return next((text for text in _HARDWARE_FAULTS if text in message), None)


def _suspicion(state: State, node: str, streak: list[int]) -> str | None:
    latest = state.trials[streak[-1]]
    if node in state.avoided:
        # A newer trial gets there only if its pod template pins it, and would be retried for ever.
        is_straggler = latest.number < state.avoided[node].next_trial
        return "another trial has failed there" if is_straggler else None
    if fault := _hardware_fault(latest.message):
        return f'trial {latest.number} failed there with "{fault}"'
    if len(streak) < MIN_STREAK or (rate := _failure_rate_elsewhere(state, node)) is None:
        return None
    is_unlikely = rate ** len(streak) <= CHANCE
    return f"{counted(len(streak), 'trial')} in a row failed there" if is_unlikely else None


def _failure_rate_elsewhere(state: State, node: str) -> float | None:
    """Each node weighs the same, as another broken one gets through far more trials."""
    trials = Counter(state.trials[number].node for number in state.running & state.active)
    trials.update({name: record.trials for name, record in state.nodes.items()})
    others = trials.keys() - {node, "", *state.avoided}
    rates = [
        state.nodes[name].failed / trials[name] if name in state.nodes else 0 for name in others
    ]
    return max(_MIN_FAILURE_RATE, sum(rates) / len(rates)) if rates else None
