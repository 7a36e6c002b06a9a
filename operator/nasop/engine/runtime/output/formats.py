"""The ways in which a line of text can hold metrics. All take time in proportion to its length."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import re2

from nasop.api.errors import SpecError
from nasop.api.goals import LATENCY
from nasop.engine.runtime.output.dicts import LongDicts, cut_dicts
from nasop.engine.runtime.output.numerals import (
    MAX_PARSED,
    NUMBER,
    TIME_APART,
    UNIT,
    VALUE,
    WRAPPER,
    Found,
    measured,
    number,
    read_value,
)
from nasop.engine.runtime.output.tables import Table

MAX_PATTERN_STEPS = 1000
MAX_MATCHES = 2000

# Repeats are possessive throughout, which keeps matching linear.
_WRAPPER_END = r"(?= \) | ,\ *+[a-z] )"
_WRAPPED = rf"""
    {WRAPPER} \[++ \s*+ (?P<listed>{VALUE}) \s*+ \]++ {_WRAPPER_END}
    | {WRAPPER} '? (?P<wrapped>{VALUE}) '? {_WRAPPER_END}
"""
# Not the mere start of 3abc, 3/10, 1.2.3, 1,234 or 12:30.
_WHOLE = r"(?! [\w/*^=+-] | [,:']\d | \.++\d | \.\w )"
_OPTION = r"(?<![\w-]) --? [^\W\d] \S*+"
_NAME = r"\w++ (?: [./@-] \w++ )*+"
_LETTER = re.compile(r"[^\W\d]")
_BOXED = re.compile(r"\s*+[|│]([^|│]++)[|│]([^|│]++)[|│]\s*+")
_NOT_FINITE = re.compile(r"(?<![\w./])[+-]?(?:nan|inf(?:inity)?)(?:\.0)?(?!\w)", re.IGNORECASE)
# One of these fits wherever a pattern expects a number.
_STAND_INS = "0.0000", "0.00", "0.000", "0.000000", "0.0", "0.0000e+00", "0"


class UsualFormats:
    """`name=value` pairs, JSON objects and Python dicts; informally, `name: value` and tables."""

    def __init__(self, names: Sequence[str], step_metric: str | None) -> None:
        """These names, the objective first, are found even if they hold a space or a bracket."""
        chosen = "|".join(map(re.escape, names))
        self._names, self._step_metric = names, step_metric
        end = rf"(?: {_WHOLE} | (?= (?:{chosen}) \s*+ [=:] ) )"  # two processes can share a line
        self._pairs = re.compile(
            rf"""{_OPTION} | (?P<name> (?:{chosen}) (?=\s*+=) | {_NAME} ) (?: \s*+ = \s*+ (?:
                {_WRAPPED} | (?P<quote>["']) (?P<quoted>{VALUE}) (?P=quote)
                | (?P<plain>{VALUE}) {end}
            ) )?""",
            re.VERBOSE,
        )
        self._informal_pairs = re.compile(
            rf"""{_OPTION} | (?P<name> (?:{chosen}) (?=\s*+[=:]) | {_NAME} )
            (?: \s*+ (?P<sign>[=:]) \s*+ (?: {_WRAPPED} | (?P<plain>{NUMBER}) (?! %\| ) (?:
                (?P<gap>\ )? (?P<unit>{UNIT}) | (?P<total>/\d++) | {end}
                | (?= \+ (?:/?-)? \d )  # a spread, as from xgboost.cv
            ) ) )?""",
            re.VERBOSE,
        )
        self._unusual_value = re.compile(
            rf"(?:{chosen}) \s*+ = \s*+ {NUMBER} (?: /\d | \ ?{UNIT} )", re.VERBOSE
        )
        self._table, self._long_dicts = Table(names[0]), LongDicts()
        self._has_read = False
        self._dangling = ""

    def read(self, text: str) -> list[Found]:
        """The next line, which may complete what earlier ones began."""
        is_first, self._has_read = not self._has_read, True
        dangling, self._dangling = self._dangling, ""
        is_inside_dict = self._long_dicts.continues(text)
        found = self.read_alone(text, is_inside_dict)
        if is_inside_dict:  # where a colon, as in 'cuda:0', is part of some text
            found = [each for each in found if not each.is_informal or each.name in self._names]
        found += self._long_dicts.feed(text)
        if (row := self._table.read(text, is_first)) is not None:
            return [each for each in found if not each.is_informal] + row
        # Rich wraps a bar's metrics wherever there is a space.
        words = text.split()
        if dangling and words and (wrapped := read_value(dangling, words[0])):
            found.append(wrapped._replace(is_informal=True))
        if words and words[-1].endswith(":") and words[-1][:-1] in self._names:
            self._dangling = words[-1][:-1]
        return found

    def read_alone(self, text: str, is_inside_dict: bool = False) -> list[Found]:
        found, text = cut_dicts(text, is_inside_dict)
        known = {each.name for each in found if not each.is_informal}
        for match in self._pairs.finditer(text) if "=" in text else []:
            value = match["plain"] or match["wrapped"] or match["listed"] or match["quoted"]
            if value and match["name"] not in known:
                unit = TIME_APART.match(text, match.end()) if match["name"] == LATENCY else None
                found.append(measured(match["name"], value, unit[1] if unit else None))
        return found + [each._replace(is_informal=True) for each in self._informal(text)]

    def _informal(self, text: str) -> Iterator[Found]:
        if (cells := _BOXED.fullmatch(text)) and (found := read_value(cells[1].strip(), cells[2])):
            yield found
        if ":" not in text and not self._unusual_value.search(text):
            return
        for match in self._informal_pairs.finditer(text):
            name, value = match["name"], match["plain"] or match["wrapped"] or match["listed"]
            if not value or (match["total"] and name != self._step_metric):
                continue
            if name in self._names or (match["sign"] == ":" and _LETTER.match(name)):
                yield measured(name, value, match["unit"], bool(match["gap"]))


class Patterns:
    """The user's. RE2 never backtracks, so none can hang the operator."""

    def __init__(self, patterns: Sequence[str], names: Sequence[str] = ()) -> None:
        """Raises SpecError. `names` are read as NaN even where a pattern asks for digits."""
        self._names = set(names)
        self._patterns = [
            _compile(pattern, f"spec.trial.metrics.patterns[{index}]")
            for index, pattern in enumerate(patterns)
        ]

    def read(self, text: str) -> list[Found]:
        if len(text) > MAX_PARSED:
            return []
        found = [each for each, _ in self._matches(text)]
        missing = self._names - {each.name for each in found}
        for stand_in in _STAND_INS if missing and _NOT_FINITE.search(text) else []:
            again = self._read_with(stand_in, text)
            if any(each.name in missing for each in again):
                known = {each.name for each in found}
                return found + [each for each in again if each.name not in known]
        return found

    read_alone = read

    def _read_with(self, stand_in: str, text: str) -> list[Found]:
        """Matches with `stand_in` in the place of each NaN, and puts those back."""
        words: dict[int, str] = {}  # by their places in the new text
        shift = 0
        for word in _NOT_FINITE.finditer(text):
            words[word.start() + shift] = word[0]
            shift += len(stand_in) - len(word[0])
        return [
            each._replace(value=number(words[place])) if place in words else each
            for each, place in self._matches(_NOT_FINITE.sub(stand_in, text))
            if not any(place - offset in words for offset in range(1, len(stand_in)))
        ]

    def _matches(self, text: str) -> Iterator[tuple[Found, int]]:
        """Each with the place of its value."""
        for pattern in self._patterns:
            named = pattern.groupindex
            for match in islice(pattern.finditer(text), MAX_MATCHES):
                groups = named or {match[1]: 2}
                if named.keys() == {"name", "value"}:
                    groups = {match["name"]: named["value"]}
                for name, group in groups.items():
                    value = match[group]
                    if name and value and (found := read_value(name.strip(), value)):
                        yield found, match.end(group) - len(value.lstrip())


def _compile(pattern: str, field: str) -> Any:
    options = re2.Options()
    options.log_errors = False
    try:
        compiled = re2.compile(pattern, options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")
        hint = "RE2 has no look-around and no back-references"
        raise SpecError(field, f"is no regular expression: {cause} ({hint})") from None
    if not compiled.groupindex and compiled.groups < 2:
        cause = "needs a group named after a metric, (?P<loss>…), or two: a name and its value"
        raise SpecError(field, cause)
    if compiled.programsize > MAX_PATTERN_STEPS:
        raise SpecError(field, "is too large; use * or + in place of long counted repeats")
    return compiled
