"""Compares the wording of an attempt's reports: one unlike the rest may mean something else."""

import re

from nasop.engine.runtime.output.hints import excerpt

_WORD = re.compile(r"[^\W\d_]++")
_LABEL = re.compile(r"(?<![^\s(\[])([^\W\d][\w-]{0,30}+) $")
# Words with which a script restates its metric, and splits, which have a warning of their own.
_PLAIN = re.compile(
    r"final|best|last|latest|current|new|mean|average|avg|with|the|done|finished|completed?|info"
    r"|train(?:ing)?|val(?:id(?:ation)?)?|eval(?:uation)?|test",
    re.IGNORECASE,
)
_MAX_LEAD = 200


class Wording:
    def __init__(self, objective: str) -> None:
        self._objective = objective
        self._name = re.compile(rf"(?<![\w/]){re.escape(objective)}(?=['\"]?\s*+[=:])")
        self._label: str | None = None
        self._first: object = None  # its form
        self._first_line, self._first_is_whole = "", False
        self._first_is_alone: bool | None = None  # None until there is a second

    def other_label(self, text: str) -> tuple[str, str] | None:
        """The names of the earlier reports and of this one, if they differ, as `Top-5 acc` may."""
        if (lead := self._lead(text)) is None:
            return None
        word = _LABEL.search(lead)
        is_plain = not word or _PLAIN.fullmatch(word[1])
        label = f"{word[1]} {self._objective}" if word and not is_plain else self._objective
        self._label = self._label or label
        return (self._label, label) if self._label.lower() != label.lower() else None

    def see(self, text: str, value: float | None) -> None:
        """Each report."""
        lead = self._lead(text) or ""
        words = [word.lower() for word in _WORD.findall(lead) if not _PLAIN.fullmatch(word)]
        is_indented = lead[:1].isspace() and not any(map(str.isdigit, lead))
        if self._first is None:
            self._first_line, self._first_is_whole = text, isinstance(value, int)
        is_whole = self._first_is_whole and isinstance(value, int)
        form = words, is_indented, lead.endswith(("'", '"')), is_whole
        if self._first is None:
            self._first = form
        else:
            self._first_is_alone = form != self._first and self._first_is_alone is not False

    @property
    def odd_first_line(self) -> str | None:
        """If no later one is of its form."""
        return excerpt(self._first_line) if self._first_is_alone else None

    def _lead(self, text: str) -> str | None:
        name = self._name.search(text)
        return text[: name.start()][-_MAX_LEAD:] if name else None
