"""What is concluded from a search's results, which can take seconds to work out."""

from dataclasses import dataclass

from nasop.results import Advice, Importance, StoredRun, advise, importance


@dataclass(frozen=True)
class Findings:
    importance: Importance
    advice: list[Advice]

    @classmethod
    def of(cls, run: StoredRun) -> "Findings":
        return cls(importance(run), advise(run))
