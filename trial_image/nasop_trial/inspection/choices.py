"""Finds the choices in a factory's module, which may depend on its `args` and on each other."""

import sys
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

from torch import nn

from nasop.api.datasets import DatasetInfo
from nasop.api.spec import Spec
from nasop.space import Space
from nasop.space.choices import CHOICES, ChoicePoint
from nasop.space.values import canonical
from nasop_trial.errors import Invalid
from nasop_trial.inspection.building import Builder
from nasop_trial.model import call_factory, factory_of
from nasop_trial.nn.building import Building, Way
from nasop_trial.nn.gated import uses_in

MAX_MODELS, MAX_BUILDS = 50, 300  # the latter for each of those


class ChoiceFinder:
    def __init__(self, data: DatasetInfo) -> None:
        self._data, self._builder = data, Builder()
        self._all = Building()
        self._uses: dict[str, list[Way]] = defaultdict(list)
        self._errors: list[Exception] = []
        self._has_built = False

    def search(self, specs: Sequence[Spec]) -> None:
        """Raises what the factory does, unless that is only for some arguments or choices."""
        examples = (each.config["model"] for spec in specs for each in Space(spec).examples())
        models = ({k: v for k, v in model.items() if k != CHOICES} for model in examples)
        for model in islice({canonical(model): model for model in models}.values(), MAX_MODELS):
            self._find_options(model)
            if self._has_built and "nasop_trial.nn.choices" not in sys.modules:
                break
            if self._all.options:
                with suppress(Exception):  # a module need not be fit for a supernet
                    self._find_uses(model)
        if not self._has_built:
            raise self._errors[0]

    def points(self) -> list[ChoicePoint]:
        """Each after those that decide whether it is part of a network."""
        points: list[ChoicePoint] = []
        for label in dict.fromkeys([*self._uses, *self._all.options]):
            earlier = {point.label for point in points}
            ways = [{k: v for k, v in way.items() if k in earlier} for way in self._uses[label]]
            when = list({canonical(way): way for way in ways}.values()) if all(ways) else []
            options, is_ordered = self._all.options[label], label in self._all.ordered
            points.append(ChoicePoint(label, options, is_ordered, when))
        return points

    def _find_options(self, model: dict[str, Any]) -> None:
        """Each value and each depth is tried, as the factory may make further choices for it."""
        queue: list[dict[str, Any]] = [{}]
        tried: set[str] = set()
        for chosen in islice(queue, MAX_BUILDS):
            building = Building(chosen)
            try:
                self._build(model, building)
                self._has_built = True
            except Exception as error:
                self._errors.append(error)
            for label, options in building.options.items():
                self._declare(label, options, label in building.ordered, model)
                if label in {*building.values, *building.ordered} - tried:
                    tried.add(label)
                    queue += [chosen | {label: option} for option in options[1:]]

    def _find_uses(self, model: dict[str, Any]) -> None:
        whole = self._build(model, building := Building(is_supernet=True))
        values = ((label, way) for label, ways in building.values.items() for way in ways)
        for label, way in (*uses_in(whole, {}), *values):
            if label in self._all.options:
                self._uses[label].append(way)

    def _build(self, model: dict[str, Any], building: Building) -> nn.Module:
        factory = factory_of(model)  # or tensors that its file makes would have no values
        assert factory
        with building.active():
            return self._builder.run(partial(call_factory, factory, model, self._data))

    def _declare(
        self, label: str, options: list[Any], is_ordered: bool, model: dict[str, Any]
    ) -> None:
        try:
            self._all.declare(label, options, is_ordered)
        except ValueError as error:
            raise Invalid(f"{error}, with the args {model.get('args')}") from None
