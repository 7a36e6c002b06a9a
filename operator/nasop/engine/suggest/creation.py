"""The events that create trials: of new configs, and as copies of earlier trials."""

from dataclasses import replace

from nasop.engine.state import State, TrialState
from nasop.engine.state import events as e


def numbered(state: State, configs: list[list[e.TrialCreated]], now: float) -> list[e.TrialCreated]:
    """With the numbers that are next. Each list is the trials of one new config."""
    trials = [(c, trial) for c, repeats in enumerate(configs, state.configs) for trial in repeats]
    return [
        replace(trial, at=now, trial=number, config_number=config)
        for number, (config, trial) in enumerate(trials, len(state.trials))
    ]


def copy_of(trial: TrialState, number: int, now: float) -> e.TrialCreated:
    """It begins as that did, but never from the checkpoint of a parent under `pbt`."""
    return e.TrialCreated(
        at=now,
        trial=number,
        seed=trial.seed,
        decisions=trial.decisions,
        parameters=trial.parameters,
        config=trial.config,
        size=trial.size,
        stage=trial.stage,
        parents=[] if trial.inherits else trial.parents,
        start=trial.start,
        value_format=trial.value_format,
        config_number=trial.config_number,
    )
