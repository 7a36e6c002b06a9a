"""A run's cells, or its module's choices: drawn from a controller, derived, or read from a file."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from nasop.api.errors import SpecError
from nasop.api.one_shot import Controlled, one_shot_settings
from nasop.client.yaml_files import read_yaml
from nasop.engine.state import NotFound
from nasop.engine.suggest import read_controller, sizer_of, supernet_of
from nasop.engine.validation import misfit_in_size
from nasop.network.genotypes import Genotype, cell_layers, notation, path_of, read_genotype
from nasop.protocol import Metrics
from nasop.results import StoredRun
from nasop.search.one_shot import candidate_of
from nasop.search.policy import Draw, Policy
from nasop.space import Candidate, Space
from nasop.space.choices import CHOICES

TRIES_PER_SAMPLE = 100
MIN_BEAM = 200


@dataclass(frozen=True)
class Architecture:
    candidate: Candidate
    log_probability: float | None = None  # that the controller draws it
    metrics: Metrics = field(default_factory=dict)

    @property
    def as_yaml(self) -> Any:
        return (
            self._layer[1]["genotype"] if self._layer else self.candidate.config["model"][CHOICES]
        )

    @property
    def genotype(self) -> Genotype:
        """A module has no cells."""
        return read_genotype(self._layer[0], self.as_yaml, "") if self._layer else {}

    @property
    def text(self) -> Any:
        """A cell's notation. A module's choices have none but their map."""
        return notation(self._layer[0], self.genotype) if self._layer else self.as_yaml

    @property
    def _layer(self) -> tuple[str, dict[str, Any]] | None:
        return next(cell_layers(self.candidate.config["model"]), None)


def cell_space(space: Space, name: str) -> Space:
    """The space itself, if its networks can be told by one genotype. Raises NotFound."""
    layers = cell_layers(next(space.cover()).config.get("model"))
    if not (space.choices or len(space.cells) == len(list(layers)) == 1):
        cause = "does not search the genotype of one darts, nb201 or rnn layer"
        raise NotFound(f"{name} {cause}, nor a module's choices")
    return space


def sample(
    run: StoredRun, count: int, seed: int, unique: bool, min_probability: float
) -> list[Architecture]:
    """Fewer than `count` if the conditions are too hard to meet."""
    policy, rng, admit = _controller(run), random.Random(seed), _constraint_filter(run)
    found: dict[object, Architecture] = {}
    for number in range(count * TRIES_PER_SAMPLE):
        draw = policy.draw(rng.random)
        if math.exp(draw.log_chance) >= min_probability and (drawn := admit(draw)):
            found.setdefault(drawn.candidate.key if unique else number, drawn)
            if len(found) == count:
                break
    return list(found.values())


def derive(run: StoredRun, count: int) -> list[Architecture]:
    """The controller's strongest, or for a search without one its best trials."""
    if isinstance(one_shot_settings(run.state.manifest.search), Controlled):
        draws = _controller(run).strongest(max(count, MIN_BEAM))
        return list(filter(None, map(_constraint_filter(run), draws)))[:count]
    cell_space(Space(run.state.manifest), run.name)
    found = ((*run.draw_of(result.trial), result.metrics) for result in run.finalists(count))
    return [
        Architecture(Space(manifest).replay(decisions), metrics=metrics)
        for manifest, decisions, metrics in found
    ]


def read_architectures(file: Path, space: Space, base: dict[str, Any]) -> list[Architecture]:
    """`base` has the values of any decisions besides the cell's. Raises SpecError."""
    listed = read_yaml(file)
    if not (isinstance(listed, list) and listed):
        raise SpecError(str(file), "expected a list of genotypes, each on a line that starts `- `")
    # With -o json, each genotype is printed among other things.
    genotypes = (item.get("genotype", item) if isinstance(item, dict) else item for item in listed)
    labels = {point.label for point in space.choices.points} if space.choices else set()
    base = {path: value for path, value in base.items() if path not in labels}
    return [
        Architecture(space.replay(base | decisions_of(space, genotype, f"{file}[{index}]")))
        for index, genotype in enumerate(genotypes)
    ]


def decisions_of(space: Space, genotype: Any, where: str) -> dict[str, Any]:
    """Raises SpecError."""
    if space.choices:
        chosen = candidate_of(space, space.choices.path_of(genotype, where)).decisions
        return {p.label: chosen[p.label] for p in space.choices.points if p.label in chosen}
    [(layer, cells)] = space.cells.items()
    path = path_of(cells, read_genotype(cells.kind, genotype, where), where)
    return cells.decisions(path, layer)


def _controller(run: StoredRun) -> Policy:
    if not (supernet := supernet_of(run.state)):
        raise NotFound(f"{run.name} has no supernet with a checkpoint, and so no controller")
    return read_controller(run.beside(supernet.run), supernet.checkpoint)


def _constraint_filter(run: StoredRun) -> Callable[[Draw], Architecture | None]:
    """Gives None for a draw whose final network breaks a constraint."""
    spec = run.state.manifest
    space, sizer = Space(spec), sizer_of(run.state, run.store)

    def admit(draw: Draw) -> Architecture | None:
        candidate = candidate_of(space, draw.path)
        misfit = spec.constraints and misfit_in_size(spec, sizer.size_of(candidate))
        return None if misfit else Architecture(candidate, draw.log_chance)

    return admit
