"""Which trials are timed on the target after the search, and what the status says of latency."""

from nasop.api import status as api
from nasop.api.goals import LATENCY
from nasop.engine.state import State, TrialState, best_result, finalists, rank
from nasop.engine.validation import RETRAIN
from nasop.store import layout


def to_be_timed(state: State) -> list[TrialState]:
    """The best first. With `retrain`, only its networks have the size that was predicted."""
    hardware = state.manifest.hardware
    if not (hardware and hardware.finalists):
        return []
    if not state.manifest.retrain:
        return [result.trial for result in finalists(state, hardware.finalists)]
    trials = (trial for trial in state.trials_in(RETRAIN) if trial.outcome != "Failed")
    return sorted(trials, key=lambda trial: rank(state, trial))[: hardware.finalists]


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
        for trial in (to_be_timed(state) if state.has_timings else [])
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
    if best and (timing := best.trial.timing):
        found += [
            f"Trial {best.trial.number} takes {timing.milliseconds:.4g} ms on the target, against "
            f"a prediction of {best.metrics.get(LATENCY)} ms. That breaks spec.constraints."
            for bound in state.manifest.constraints
            if bound.metric == LATENCY and not bound.is_met(timing.milliseconds)
        ]
    return found
