"""What a text that was meant as a JSON object plainly says.

A lenient parser, such as YAML's, would still refuse `STOP=1`, curly quotes or a missing brace.
"""

import re
from collections.abc import Iterator
from typing import Any

MAX_CHARACTERS = 1 << 15  # people write less, and a tenant's file must cost the operator little
_QUOTES = "\"'\u2018\u2019\u201c\u201d"
_TOKEN = re.compile(
    r"""
    (?: //.* | \#.* | /\*(?s:.*?)(?:\*/|\Z) | \\. )  # comments and escapes, which are skipped
    | ( "(?:[^"\\\n]|\\.){0,1000}+" | '[^'\n]{0,1000}+'
        | [\u2018\u201c][^\u2019\u201d\n]{0,1000}+[\u2019\u201d] | [\w.-]+ | [][{}:=] )
    """,
    re.VERBOSE,
)


def tokens_of(text: str) -> list[str]:
    """Words, quoted strings, brackets and what assigns. Commas mean nothing."""
    if (text := text[:MAX_CHARACTERS].strip()).startswith(
        ("'{", '"{', '{\\"')
    ):  # a shell has left its quoting in
        text = text.strip("'\"").replace('\\"', '"')
    return list(filter(None, _TOKEN.findall(text)))


def unquoted(token: str) -> str:
    return token.strip(_QUOTES)


def outer_pairs(tokens: list[str]) -> Iterator[tuple[str, Any]]:
    """Each key outside inner objects, with its value as text or as a list of whole numbers."""
    depth = 0
    for index, token in enumerate(tokens[:-1]):
        depth += (token == "{") - (token == "}")
        if depth > 1 or index == 0:
            continue
        if token[0] in _QUOTES and tokens[index + 1] == "true" and tokens[index - 1] not in ":=[":
            yield unquoted(token), "true"  # the colon is missing or mistyped
        if token not in (":", "="):
            continue
        key, end = unquoted(tokens[index - 1]), index + 2
        if tokens[index + 1] != "[":
            yield key, unquoted(tokens[index + 1])
            continue
        while end < len(tokens) and re.fullmatch("[0-9]{1,9}", tokens[end]):
            end += 1
        if tokens[end : end + 1] == ["]"]:
            yield key, [int(number) for number in tokens[index + 2 : end]]
