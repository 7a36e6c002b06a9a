"""Text that gives the objective's name a value, and plainly reports nothing."""

import re

_SETTINGS_CLASS = re.compile(
    r"(?:\bNamespace|Config(?:uration)?|Arguments|Args|Settings|Options|HParams|Hyperparameters)\("
)
_BRACKET = re.compile(r"[()]")
_LABEL = r"target|goal|desired|(?:config(?:uration)?|args|settings|hparams|hyperparameters):"
# Python shows a line of source after each of these.
_PLACE_IN_SOURCE = re.compile(r'\.py:\d++: \w*+(?<=Warning): |^\s*+File "[^"]*+", line \d')


class Remarks:
    def __init__(self, objective: str) -> None:
        name = re.escape(objective)
        # Other settings stay, as a constraint may well be on one.
        self._argument = re.compile(rf"(?<=[( ])(?:{name}|epoch)=")
        self._labelled = re.compile(rf"(?<![\w/=-])(?i:{_LABEL}) ++{name} ?:")
        self._source_follows = False

    def cut(self, text: str, may_be_labelled: bool) -> str:
        """Each line, less its remarks. `Target loss: 0.01` is one only where `may_be_labelled`."""
        is_source, self._source_follows = self._source_follows, bool(_PLACE_IN_SOURCE.search(text))
        if is_source and text.startswith("  ") and (" = " in text or "(" in text):
            return ""  # such as `loss = 1 - dice(x, y)`
        if echo := _SETTINGS_CLASS.search(text):
            start, end = echo.start(), _closing(text, echo.end())
            text = text[:start] + self._argument.sub("", text[start:end]) + text[end:]
        return self._labelled.sub(";", text) if may_be_labelled else text


def _closing(text: str, start: int) -> int:
    depth = 1
    for bracket in _BRACKET.finditer(text, start):
        depth += 1 if bracket[0] == "(" else -1
        if not depth:
            return bracket.end()
    return len(text)
