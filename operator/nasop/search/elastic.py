"""The search among the slimmer networks of a pretrained encoder."""

from nasop.api import one_shot
from nasop.search.auto import AutoSearcher
from nasop.search.base import Problem, Searcher
from nasop.search.one_shot import check_only_shared


class ElasticSearcher(AutoSearcher):
    class Settings(one_shot.Elastic, Searcher.Settings):
        pass

    @classmethod
    def check(cls, problem: Problem) -> None:
        check_only_shared(problem.space, "elastic searches")
