"""When one stage gives way to the next, and the trials that a stage begins with."""

import copy
from dataclasses import replace
from itertools import count

from nasop.api.goals import LATENCY
from nasop.api.spec import Spec
from nasop.cost.edges import edge_costs
from nasop.engine.observe import Conclusion, ObservedState, conclude_stage
from nasop.engine.runtime import VALUE_FORMAT
from nasop.engine.state import State, TrialState, finalists, to_confirm
from nasop.engine.state import events as e
from nasop.engine.suggest.creation import copy_of, numbered
from nasop.engine.suggest.lineage import first_weights, weights_to_retrain
from nasop.engine.suggest.proposer import trial_seed
from nasop.engine.validation import CONFIRM, RETRAIN, SEARCH, SUPERNET, Sizer
from nasop.network import graph_for
from nasop.network.genotypes import SUPERNET as EVERY_OPTION
from nasop.network.genotypes import cell_layers
from nasop.protocol import Metrics
from nasop.search.one_shot import candidate_of
from nasop.space import Candidate, Space
from nasop.space.choices import CHOICES


def conclude(state: State, observed: ObservedState) -> tuple[Conclusion | None, str | None]:
    """Why the run is over, or else the stage that is due in place of the present one."""
    conclusion = conclude_stage(state, observed)
    if state.must_search_again and not state.halt:
        return None, SEARCH
    if conclusion and conclusion.phase == "Succeeded" and conclusion.reason != "Profiled":
        if state.stage == SUPERNET and conclusion.reason == "TrialsDone":
            return None, SEARCH
        if state.stage == SEARCH and state.manifest.confirm and _has_finalist(state):
            return None, CONFIRM
        if state.stage in (SEARCH, CONFIRM) and state.manifest.retrain and _has_finalist(state):
            return None, RETRAIN
    return conclusion, None


def enter(state: State, stage: str, now: float) -> list[e.Event]:
    """For when no worker is left."""
    first_trials = {CONFIRM: _confirming_trials, RETRAIN: _retraining_trials}.get(stage)
    return [
        e.StageEntered(at=now, stage=stage),
        *(first_trials(state, now) if first_trials else []),
    ]


def supernet_trial(state: State, sizer: Sizer) -> e.TrialCreated:
    space = Space(state.manifest)
    shared, example = space.shared[1], next(space.cover())
    config, size = copy.deepcopy(example.config), Metrics()
    if labels := config["model"].pop(CHOICES, {}):
        config["model"][EVERY_OPTION] = shared.to_json()
    else:
        [(_, settings)] = cell_layers(config["model"])
        del settings["genotype"]
        settings[EVERY_OPTION] = shared.to_json()
        assert state.data
        graph = graph_for(config["model"], state.data)
        size = {"parameters": graph.parameters, "flops": graph.flops}
    if state.manifest.hardware:
        costs = edge_costs(shared, lambda path: sizer.latency_of(candidate_of(space, path)))
        size[LATENCY] = costs["mean"]
        if state.manifest.search.algorithm == "darts" and _wants_speed(state.manifest):
            config[LATENCY] = costs
    return e.TrialCreated(
        at=0.0,
        trial=0,
        seed=trial_seed(state.spec.search.seed, 0),
        decisions={},
        parameters={k: v for k, v in example.parameters.items() if k not in labels},
        config=config,
        size=size,
        value_format=VALUE_FORMAT,
        stage=SUPERNET,
        start=first_weights(state),
    )


def _wants_speed(spec: Spec) -> bool:
    bounds = [bound.max is not None for bound in spec.constraints if bound.metric == LATENCY]
    return any(bounds) or (LATENCY, "minimize") in [
        (o.metric, o.direction) for o in spec.objectives
    ]


def _has_finalist(state: State) -> bool:
    return state.best_finished is not None or bool(to_confirm(state, 1))


def _confirming_trials(state: State, now: float) -> list[e.TrialCreated]:
    """The seeds that the search's leaders still lack."""
    confirm, trials = state.manifest.confirm, list[e.TrialCreated]()
    assert confirm
    begun, fresh = state.confirmations, count(state.configs)
    for result in to_confirm(state, confirm.top):
        config = begun[result.config] if result.config in begun else next(fresh)
        done = len(state.repeats[config]) if result.config in begun else 0
        for _ in range(done, confirm.seeds):
            number = len(state.trials) + len(trials)
            created = replace(
                copy_of(result.trial, number, now),
                seed=trial_seed(state.manifest.search.seed, f"{CONFIRM}/{number}"),
                stage=CONFIRM,
                config_number=config,
                parents=[result.trial.number],
                start=first_weights(state),
            )
            trials.append(created)
    return trials


def _retraining_trials(state: State, now: float) -> list[e.TrialCreated]:
    """Of those among the best that have not been retrained already, or only in vain."""
    manifest, configs = state.manifest, list[list[e.TrialCreated]]()
    assert manifest.retrain

    def final_of(trial: TrialState) -> Candidate:
        return Sizer(state.manifest_of(trial), state.data).final(trial.decisions)

    taken = {final_of(t).key for t in state.trials_in(RETRAIN) if t.outcome != "Failed"}
    for result in finalists(state, manifest.retrain.top):
        final = final_of(origin := state.origin_of(result.trial))
        if final.key not in taken:
            created = replace(
                copy_of(origin, 0, now),
                parameters=final.parameters,
                config=final.config,
                value_format=VALUE_FORMAT,
                stage=RETRAIN,
                parents=[origin.number],
                start=weights_to_retrain(state),
            )
            configs.append([created] * manifest.trials_per_config)
        taken.add(final.key)
    trials = numbered(state, configs, now)
    return [replace(each, seed=trial_seed(manifest.search.seed, each.trial)) for each in trials]
