"""Searchers: what to try next."""

import pkgutil

from nasop.search.base import Observation, Problem, Searcher
from nasop.search.initial import InitialFirst, check_initial
from nasop.search.registry import find_algorithm

__all__ = ["Observation", "Problem", "Searcher", "check_search", "learns", "make_searcher"]

SEARCHERS = {
    "auto": "nasop.search.auto:AutoSearcher",
    "cmaes": "nasop.search.optuna:CmaEsSearcher",
    "darts": "nasop.search.one_shot:DartsSearcher",
    "elastic": "nasop.search.elastic:ElasticSearcher",
    "enas": "nasop.search.one_shot:EnasSearcher",
    "evolution": "nasop.search.evolution:EvolutionSearcher",
    "grid": "nasop.search.grid:GridSearcher",
    "mcts": "nasop.search.mcts:MctsSearcher",
    "nsga2": "nasop.search.optuna:Nsga2Searcher",
    "random": "nasop.search.random:RandomSearcher",
    "reinforce": "nasop.search.reinforce:ReinforceSearcher",
    "singlePath": "nasop.search.one_shot:SinglePathSearcher",
    "sobol": "nasop.search.sobol:SobolSearcher",
    "sracos": "nasop.search.sracos:SracosSearcher",
    "tpe": "nasop.search.optuna:TpeSearcher",
}


def check_search(problem: Problem) -> type[Searcher]:
    """The searcher that the problem names. Raises SpecError if it cannot search it."""
    searcher: type[Searcher] = find_algorithm(
        problem.search.algorithm, SEARCHERS, "nasop.searchers", Searcher, "spec.search.algorithm"
    )
    problem.settings(searcher.Settings)
    searcher.check(problem)
    check_initial(problem.search, problem.space)
    return searcher


def make_searcher(problem: Problem) -> InitialFirst:
    """Raises SpecError as `check_search` does."""
    return InitialFirst(check_search(problem)(problem), problem.search.algorithm not in SEARCHERS)


def learns(algorithm: str) -> bool:
    """Whether it has a use for results, as any plug-in is taken to."""
    ours = SEARCHERS.get(algorithm)
    return ours is None or pkgutil.resolve_name(ours).tell is not Searcher.tell
