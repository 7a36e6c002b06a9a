"""Text from workers and users, made fit to show."""

import json
import re

from nasop.records.lines import MAX_LINE_BYTES

ESCAPE = re.compile(r"\x1b(?:\[[0-?]*+[ -/]*+[@-~]|\][^\x07\x1b\n]*+\x07?|[ -/]*+[0-~])")
_STACK_DUMP = "(most recent call first):"  # as faulthandler writes it
_OUR_FRAME = re.compile(r'^  File ".*nasop_sdk/_function\.py"', re.MULTILINE)


def printable(text: str) -> str:
    """`text` without escape sequences, and with control characters but \\n spelt out."""
    text = ESCAPE.sub("", text).replace("\r\n", "\n").replace("\t", "    ")
    return "".join(c if c.isprintable() or c in "\n\xa0" else ascii(c)[1:-1] for c in text)


def last_lines(log: bytes, count: int = 10, limit: int = 1000) -> str:
    """The end of a log, fit for a message: at most `count` lines and `limit` characters."""
    tail = log[-MAX_LINE_BYTES:].decode(errors="replace")
    if (dump := tail.rfind(_STACK_DUMP)) >= 0 and (ours := _OUR_FRAME.search(tail, dump)):
        tail = tail[: ours.start()]  # it lists the user's frames first, and ours after them
    lines: list[str] = []
    for line in reversed(tail.split("\n")):
        if len(lines) == count:
            break
        # Of a progress bar, a terminal would show only the last state.
        states = (printable(state).rstrip() for state in reversed(line.split("\r")))
        if shown := next(filter(None, states), None):
            lines.append(shown)
    text = "\n".join(reversed(lines))
    return text if len(text) <= limit else ("…" + text[len(text) - limit + 1 :])[:limit]


MAX_TEXT_BYTES = 400


def clip(text: str, limit: int = MAX_TEXT_BYTES) -> str:
    """Keeps both ends: a message starts with its cause, and a log ends with it."""
    clipped = text = text.encode(errors="replace").decode()
    kept = limit // 2
    while len(json.dumps(clipped)) > limit + 2:  # the limit is of bytes, however JSON spells them
        clipped, kept = f"{text[:kept]} … {text[len(text) - kept :]}", kept * 9 // 10
    return clipped
