"""Where a new trial's weights come from: its parent, the supernet, or an earlier run."""

from pathlib import Path

from nasop.api.errors import SpecError
from nasop.api.one_shot import Controlled, one_shot_settings
from nasop.api.spec import Spec
from nasop.engine.runtime import runtime_of
from nasop.engine.state import (
    State,
    TrialState,
    best_result,
    find_earlier,
    result_of,
)
from nasop.engine.state import events as e
from nasop.engine.validation import SEARCH, SUPERNET
from nasop.protocol import Start
from nasop.search.policy import CONTROLLER_FILE, Policy, read_policy
from nasop.space import Space
from nasop.space.space import Parent
from nasop.store import Store
from nasop.store.checkpoints import fetch_temporarily
from nasop.store.manifests import DamagedCheckpoint, is_save


def supernet_of(state: State) -> Start | None:
    """Its newest weights, if the search is one-shot and there are any."""
    if not (settings := one_shot_settings(state.manifest.search)):
        return None
    if settings.frozen:
        return state.loaded and Start(checkpoint=state.loaded.checkpoint, run=state.loaded.run)
    own = [kept for trial in state.trials_in(SUPERNET) for kept in trial.checkpoints]
    return Start(checkpoint=own[-1].folder) if own else None


def ancestry(state: State, parent: Parent | None) -> tuple[list[int], Start | None]:
    """The parents of a new trial of the search, and what it starts from."""
    parents, weights = [], None
    if parent and parent.number < 0:
        assert state.warm_start
        weights = state.warm_start.trials[-1 - parent.number].weights
    elif parent and (result := result_of(state, state.stages[SEARCH].configs[parent.number])):
        parents, folder = [result.trial.number], result.trial.kept
        weights = Start(checkpoint=folder, is_optional=True) if folder else None
    inherited = weights if parent and parent.passes_on_weights else None
    return parents, supernet_of(state) or inherited or first_weights(state)


def first_weights(state: State) -> Start | None:
    """What `spec.load` names, or else the pretrained model."""
    return state.loaded or state.runtime.first_weights


def weights_to_retrain(state: State) -> Start | None:
    is_elastic = state.manifest.search.algorithm == "elastic"
    return supernet_of(state) if is_elastic else state.runtime.first_weights


def fork_point(state: State, parent: TrialState) -> str | None:
    """Its newest checkpoint, if that leaves a child something to train."""
    if parent.outcome or not parent.checkpoints:
        return None
    newest = parent.checkpoints[-1]
    if is_save(newest.folder) and parent.worker is not None:  # its old sidecar will remove it
        return None
    step = parent.furthest_step if newest.step is None else newest.step
    ends = filter(None, [state.runtime.last_step(parent.config), state.spec.scheduler.max_steps])
    return newest.folder if all(step < end for end in ends) else None


def find_loaded(spec: Spec, root: Store, folder: str) -> e.CheckpointFound:
    """What `spec.load` names. `folder` is this run's. Raises StoreError or SpecError."""
    load = spec.load
    assert load
    journal, state = find_earlier(root, folder, load.name, load.run, "spec.load")
    run = "/".join(journal.store.url.split("/")[-3:])
    is_one_shot = one_shot_settings(spec.search) is not None
    default = ["weights", "controller", "trainer"] if is_one_shot else ["weights"]
    parts: list[str] = [*load.parts] if load.parts else default
    if load.trial is None and is_one_shot:
        if not (found := supernet_of(state)):
            raise SpecError("spec.load", f"{load.name} has no supernet with a checkpoint")
        start = Start(checkpoint=found.checkpoint, run=found.run or run, parts=parts)
        return e.CheckpointFound(start=start)
    if load.trial is None:
        trial = best.trial if (best := best_result(state)) else None
    else:
        trial = state.trials[load.trial] if load.trial < len(state.trials) else None
    which = "best trial" if load.trial is None else f"trial {load.trial}"
    if not (trial and trial.checkpoints and runtime_of(spec).can_start_from(state.runtime)):
        raise SpecError("spec.load", f"{load.name} has no {which} with a checkpoint")
    scored = None if "trainer" in parts else trial.checkpoint
    start = Start(checkpoint=scored or trial.checkpoints[-1].folder, run=run, parts=parts)
    note = None if "trainer" in parts else trial.checkpoint_note
    warning = f"spec.load names trial {trial.number} of {load.name}. {note}" if note else ""
    return e.CheckpointFound(start=start, warning=warning)


def find_controller(spec: Spec, supernet: Start | None, root: Store, folder: str) -> Policy | None:
    """The searcher's, if it has one. Raises StoreError, or SpecError if it cannot be had."""
    if not (settings := one_shot_settings(spec.search)):
        return None
    field = "spec.load" if settings.frozen else "spec.search.algorithm"
    if supernet is None:
        raise SpecError(field, "the supernet was stopped before it had saved any weights")
    policy = read_controller(root.child(supernet.run or folder), supernet.checkpoint, field)
    if policy.space != (shared := Space(spec).shared[1]):
        raise SpecError(field, f"the supernet holds {policy.space}, and this space {shared}")
    if isinstance(settings, Controlled) and policy.algorithm != spec.search.algorithm:
        raise SpecError(field, f"the supernet's controller is that of {policy.algorithm}")
    return policy


def read_controller(run: Store, checkpoint: str, field: str = "") -> Policy:
    """Raises StoreError or SpecError."""
    try:
        with fetch_temporarily(run, checkpoint, only=CONTROLLER_FILE) as folder:
            if not (file := Path(folder, CONTROLLER_FILE)).exists():
                raise ValueError("that is no supernet's checkpoint")
            return read_policy(file.read_bytes())
    except (DamagedCheckpoint, ValueError) as error:
        cause = f"the controller in {run.url}/{checkpoint} cannot be loaded: {error}"
        raise SpecError(field, cause) from None
