"""A searcher, and the rules for what it may propose."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from random import Random
from typing import Any

from nasop.api.errors import SpecError
from nasop.api.spec import Spec
from nasop.engine.runtime import VALUE_FORMAT, resources_of
from nasop.engine.state import events as e
from nasop.engine.suggest.observations import NewResults
from nasop.engine.validation import Sizer, misfit_in_size, problem_of
from nasop.search import make_searcher
from nasop.search.draws import first_admitted, trial_rng
from nasop.search.policy import Policy
from nasop.space import Candidate, Space
from nasop.space.space import Parent

VARIATIONS = 50

Vary = Callable[[Space, dict[str, Any], Random], Candidate]


class VaryFailed(Exception):
    """Its argument is what the scheduler raised."""


def trial_seed(search_seed: int, number: int | str) -> int:
    """31 bits, which every library takes."""
    return int.from_bytes(hashlib.sha256(f"{search_seed}/{number}".encode()).digest()[:4]) >> 1


class Proposer:
    def __init__(self, spec: Spec, sizer: Sizer, controller: Policy | None = None) -> None:
        self.spec, self._sizer, space = spec, sizer, Space(spec)
        self._taken = {space.replay(member.decisions).key for member in spec.search.members}
        self.last_parent: Parent | None = None
        self.last_refusal = ""
        self.warning = ""  # the last refusal that the user did not ask for
        self._problem = replace(
            problem_of(spec, space),
            admits=self._admits,
            on_impossible=self._note_impossible,
            controller=controller,
        )
        self._searcher = make_searcher(self._problem)

    def tell(self, news: NewResults) -> None:
        self._taken.update(news.taken)
        self._searcher.points = news.initial
        for observation in news.observations:
            self._searcher.tell(observation)

    def ask(self, config: int) -> list[e.TrialCreated]:
        """The trials of the search's config of this number. Empty if the space is used up."""
        candidate = self._searcher.ask(config)
        if candidate is None:
            return []
        if not (isinstance(candidate, Candidate) and self._admits(candidate)):
            raise ValueError("ask returned something other than a candidate that is admitted")
        self.last_parent = candidate.parent
        return self._trials(config, candidate)

    def ask_point(self, config: int, point: dict[str, Any]) -> list[e.TrialCreated]:
        """The same, for a config with these values. If there is none, `last_refusal` says why."""
        self.last_parent, self.last_refusal = None, "It has been tried already."
        try:
            candidate = self._searcher.complete(point, config)
        except SpecError as error:
            candidate, self.last_refusal = None, f"{error}."
        return self._trials(config, candidate) if candidate else []

    def ask_child(self, config: int, parent: dict[str, Any], vary: Vary) -> list[e.TrialCreated]:
        """The same, for a variant of these decisions."""
        draw = partial(vary, self._problem.space, parent, trial_rng(self.spec.search.seed, config))
        candidate = first_admitted(draw, self._problem, VARIATIONS)
        return self._trials(config, candidate) if candidate else []

    def _trials(self, config: int, candidate: Candidate) -> list[e.TrialCreated]:
        search, size = self.spec.search, self._sizer.size_of(candidate)
        count = self.spec.trials_per_config
        return [
            e.TrialCreated(
                at=0.0,
                trial=number,
                seed=trial_seed(search.seed, number),
                decisions=candidate.decisions,
                parameters=candidate.parameters,
                config=candidate.config,
                size=size,
                value_format=VALUE_FORMAT,
            )
            for number in range(config * count, (config + 1) * count)
        ]

    def _admits(self, candidate: Candidate) -> bool:
        if candidate.key in self._taken:
            return False
        try:
            if condition := self._problem.space.forbidding(candidate):
                self.last_refusal = f"A config was skipped for {condition.field}."
                return False
            size = self._sizer.size_of(candidate)
            resources_of(self.spec.trial, candidate.parameters)
        except SpecError as error:
            self._note_impossible(error)
            return False
        if found := misfit_in_size(self.spec, size):
            self.last_refusal = f"A network with {found} was skipped for spec.constraints."
        return not found

    def _note_impossible(self, error: SpecError) -> None:
        self.warning = self.last_refusal = f"A config was skipped as impossible: {error}"
