"""Where the objective is never read: the line that comes nearest, and what would read it."""

import re
from collections.abc import Sequence
from difflib import get_close_matches

from nasop.engine.runtime.output.numerals import MAX_PARSED, NUMBER

_SHOWN = 100
_NUMBER = re.compile(rf"(?<![\w.]) {NUMBER}", re.VERBOSE)
_FRACTION = re.compile(r"(?<![\w.:])-?\d++\.\d++(?!\.\d)")
_DIGIT = re.compile(r"\d")
_VERSIONED = re.compile(r"/version_(\d++)/[^/]++$")


def excerpt(text: str, around: int = 0) -> str:
    start = max(0, min(around - _SHOWN // 3, len(text) - _SHOWN))
    shown = " ".join(text[start : start + _SHOWN].replace("\b", "").split())
    return f"`{'…' * (start > 0)}{shown}{'…' * (start + _SHOWN < len(text))}`"


class NearestLine:
    def __init__(self, objective: str) -> None:
        self._objective = objective
        words = [re.escape(word) for word in re.findall(r"[^\W_]+", objective)]
        words = words or [re.escape(objective)]
        # From the nearest: its whole name however spelt, one of its words, any fraction.
        self._clues = [
            re.compile(r"[\W_]{0,3}".join(words), re.IGNORECASE),
            re.compile("|".join(reversed(words)), re.IGNORECASE),
            _FRACTION,
        ]
        self._rank: tuple[bool, int] = (False, -len(self._clues))
        self._line, self._place = "", 0

    def see(self, text: str) -> None:
        """Of lines that are equally near, the last is kept: settings come before results."""
        for distance, clue in enumerate(self._clues):
            if found := clue.search(text):
                has_number = bool(_DIGIT.search(text)) and clue is not _FRACTION
                if (rank := (has_number, -distance)) >= self._rank:
                    self._rank, self._line, self._place = rank, text, found.start()
                return

    def hint(self, names: Sequence[str], source: str | None, path: str = "") -> str:
        """`names` were read, from the file or folder `path` that the setting `source` names."""
        if not self._line and (version := _VERSIONED.search(path)):
            return (
                f"Nothing like it was written to trial.metrics.{source}. Lightning passes over a "
                f"version whose folder exists; give its logger version={version[1]}."
            )
        if not self._line and source:
            return f"Nothing like it was written to trial.metrics.{source}; check that path."
        if not self._line:
            return (
                f'Print "{self._objective}=0.5", or set trial.metrics.file or '
                "trial.metrics.tensorBoard to where it is written."
            )
        shown = f"The nearest line is {excerpt(self._line, self._place)}."
        if name := self._similar(names):
            return f'{shown} To read "{name}", make it spec.objectives[0].metric.'
        if len(self._line) > MAX_PARSED:
            return f"{shown} It is too long; print the objective on a line of its own."
        if pattern := self._pattern():
            return f"{shown} To read it, set trial.metrics.patterns: ['{pattern}']"
        return f"{shown} trial.metrics.patterns reads other formats."

    def _similar(self, names: Sequence[str]) -> str | None:
        """Among those on the nearest line."""
        objective = self._objective
        near = [n for n in names if n != objective and n.rpartition("/")[2] in self._line]
        whole = [name for name in near if self._clues[0].search(name)]
        if not whole and self._clues[0].search(self._line):
            return None  # the objective itself is there, in a form that is not read
        return next(iter(get_close_matches(objective, whole or near, 1, 0 if whole else 0.5)), None)

    def _pattern(self) -> str | None:
        line, objective = self._line, self._objective
        start = self._place
        while start and line[start - 1].isalpha() and self._place - start < 20:
            start -= 1
        value = _FRACTION.search(line, start) or _NUMBER.search(line, start)
        if not value or not 0 < value.start() - start < 50:
            return None
        lead = line[start : value.start()]
        if objective.isidentifier():
            pattern = rf"{_as_pattern(lead)}(?P<{objective}>[-+.\de]+)"
        elif lead.startswith(objective):
            pattern = rf"({re.escape(objective)}){_as_pattern(lead[len(objective) :])}([-+.\de]+)"
        else:
            return None
        return pattern.replace("'", "''")


def _as_pattern(text: str) -> str:
    """Numbers and padding differ from line to line."""
    pieces = re.split(r"(\d+|\s+)", text)
    return "".join(
        r"\d+" if piece.isdigit() else r"\s+" if piece.isspace() else re.escape(piece)
        for piece in pieces
    )
