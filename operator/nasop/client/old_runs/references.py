"""What a run or an experiment takes from other runs of its namespace."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from nasop.engine.state import State


@dataclass(frozen=True)
class Reference:
    field: str
    name: str
    run: str | None  # None: whichever is the latest when it comes to that
    trial: int | None = None  # None: all of the run
    is_optional: bool = False  # weights that a child can do without

    def is_to(self, name: str, run: str) -> bool:
        return self.name == name and self.run in (None, run)


def of_experiment(body: dict[str, Any]) -> Iterator[Reference]:
    """From plain JSON, as a spec that is invalid today may be mended tomorrow."""
    name, spec = body["metadata"]["name"], body.get("spec") or {}
    yield Reference("spec.run", name, str(spec.get("run", "1")))
    if storage := (body.get("status") or {}).get("storage"):  # its trials may still be ending
        yield Reference("status.storage", name, storage.rpartition("/")[2])
    yield from _named_in(spec)


def of_state(state: State) -> set[Reference]:
    """Once the run has looked up what its spec names, only the weights are still needed."""
    is_resolved = {
        "spec.load": state.loaded,
        "spec.search.warmStart": state.warm_start,
        "spec.hardware.table": state.cost_model,
    }
    found = {
        each for each in _named_in(state.manifest.to_json()) if not is_resolved.get(each.field)
    }
    starts = [("spec.load", state.loaded, False)]
    starts += [("an unfinished trial", state.trials[n].start, False) for n in state.unfinished]
    earlier = state.warm_start.trials if state.warm_start else []
    starts += [("spec.search.warmStart", each.weights, True) for each in earlier]
    for field, start, is_optional in starts:
        if start and start.run:
            _, name, run = start.run.split("/")
            found.add(Reference(field, name, run, _trial_of(start.checkpoint), is_optional))
    return found


def _named_in(spec: dict[str, Any]) -> Iterator[Reference]:
    search = spec.get("search") or {}
    earlier = [("spec.search.warmStart", each) for each in search.get("warmStart") or []]
    earlier.append(("spec.hardware.table", (spec.get("hardware") or {}).get("table")))
    for field, named in [("spec.load", spec.get("load")), *earlier]:
        if named:
            yield Reference(field, named["name"], named.get("run") and str(named["run"]))
    for member in search.get("members") or []:
        if path := member.get("checkpoint"):
            name, run, checkpoint = path.split("/", 2)
            yield Reference("spec.search.members", name, run, _trial_of(checkpoint))


def _trial_of(checkpoint: str) -> int | None:
    top, number, *_ = f"{checkpoint}/".split("/")
    return int(number) if top == "trials" else None
