"""Which trials are timed on the target after the search, and what the status says of latency."""

from nasop.api import status as api
from nasop.api.goals import LATENCY
from nasop.engine.state import State, TrialState, best_result, finalists, is_too_slow, rank
from nasop.engine.validation import RETRAIN
from nasop.store import layout

MAX_SHOWN = 10


def to_be_timed(state: State) -> list[TrialState]:
    """The best first. With `retrain`, only its networks have the size that was predicted.

    One that turns out too slow makes way for the next, until the best meets the limit.
    """
    hardware = state.manifest.hardware
    if not (hardware and hardware.finalists):
        return []
    if state.manifest.retrain:
        trials = [trial for trial in state.trials_in(RETRAIN) if trial.outcome != "Failed"]
        leaders = sorted(trials, key=lambda trial: rank(state, trial))[: hardware.finalists]
    else:
        trials = list(state.trials) if state.has_timings else []
        leaders = [result.trial for result in finalists(state, hardware.finalists)]
    slow = [t for t in trials if is_too_slow(state.spec, t) and t not in leaders]
    if slow and leaders and leaders[0].timing:
        leaders = [trial for trial in leaders if trial.timing]
    return leaders + slow


def hardware_status(state: State, run_url: str) -> api.Hardware | None:
    if not state.manifest.hardware:
        return None
    if not (fitted := state.cost_model):
        progress = state.profile
        return api.Hardware(timed=progress.timed, total=progress.total) if progress else None
    timed = [
        api.Timed(
            number=trial.number,
            predicted=trial.size.get(LATENCY),
            measured=trial.timing.milliseconds,
            spread=trial.timing.spread,
        )
        for trial in (to_be_timed(state)[:MAX_SHOWN] if state.has_timings else [])
        if trial.timing
    ]
    return api.Hardware(
        timed=fitted.timed,
        total=fitted.timed,
        device=fitted.device,
        spread=fitted.spread,
        errors=fitted.errors,
        cost_model=fitted.name,
        table=f"{run_url}/{layout.LATENCY_TABLE}",
        finalists=timed or None,
    )


def describe_profile(profile: api.Hardware) -> str:
    text = f"The {profile.cost_model} cost model predicts latency on {profile.device}."
    errors = ", ".join(f"{name} {error:.1%}" for name, error in (profile.errors or {}).items())
    text += f" Errors on unseen networks: {errors}." if errors else ""
    return f"{text} A network's runs spread by {profile.spread:.1%}."


def timing_warnings(state: State) -> list[str]:
    found = [f"The finalists were not timed: {state.timing_problem}"] * bool(state.timing_problem)
    best = best_result(state) if state.has_timings else None
    if best and (timing := best.trial.timing) and is_too_slow(state.spec, best.trial):
        found.append(
            f"Trial {best.trial.number} takes {timing.milliseconds:.4g} ms on the target, against "
            f"a prediction of {best.metrics.get(LATENCY)} ms. That breaks spec.constraints."
        )
    return found
