"""The commands that an experiment's first trials would run."""

from pathlib import Path
from typing import Any

from nasop.api.errors import SpecError
from nasop.api.spec import Search, Spec
from nasop.backends.local import LocalBackend
from nasop.backends.local.machine import Machine
from nasop.client.tracing import Command
from nasop.engine.runtime import runtime_of
from nasop.engine.state import TrialState
from nasop.engine.suggest import Proposer
from nasop.engine.validation import Sizer
from nasop.protocol import StoreAddress
from nasop.store.memory import MemoryStore


class _Placeholders(LocalBackend):
    """Gives the folders as a cluster does, since none is made."""

    def checkpoint_dir(self, trial: int) -> str:
        return "/nasop/checkpoint"

    def worker_dir(self, worker: int) -> str:
        return "/nasop"


def draw_commands(spec: Spec, count: int) -> list[tuple[dict[str, Any], Command]]:
    """Each with its config; fewer if the space is used up. Raises SpecError."""
    search = Search(algorithm="random", seed=spec.search.seed, initial=spec.search.initial)
    runtime, drawn = runtime_of(spec), []
    proposer = Proposer(
        spec.model_copy(update={"search": search}), Sizer(spec, runtime.known_data())
    )
    backend = _Placeholders(Machine(1, []), str, Path(), MemoryStore())
    for number in range(count):
        if not (created := proposer.ask(number)):
            break
        [new] = created
        trial = TrialState(
            number=number,
            seed=new.seed,
            stage=new.stage,
            parents=[],
            decisions=new.decisions,
            parameters=new.parameters,
            config=new.config,
            size=new.size,
            value_format=new.value_format,
        )
        launch = runtime.launch(number, trial, backend, StoreAddress(url="", run=""))
        drawn.append((trial.config, Command.of(launch)))
    if not drawn:
        raise SpecError("spec", f"no config can be drawn. {proposer.last_refusal}")
    return drawn
