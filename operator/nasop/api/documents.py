"""A file's bytes as the documents that kubectl finds in them."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

import yaml

from nasop.api.errors import SpecError
from nasop.api.scalars import key_text, read_scalar
from nasop.api.text import NotText, decode
from nasop.api.values import MAX_BYTES, MAX_DEPTH, MAX_VALUES, TOO_DEEP

# go-yaml is a port of libyaml, so libyaml agrees with it on details such as tabs.
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_LOOK_LIKE_SPACES = {"\t": "a tab", "\xa0": "a no-break space"}

Warn = Callable[[str], None]


def read_documents(data: bytes, warn: Warn | None = None) -> list[Any]:
    """An alias shares its anchor's value, so walk the result only through `normalise`."""
    if len(data) > MAX_BYTES:
        raise SpecError("", f"the file is larger than {MAX_BYTES >> 20} MiB")
    try:
        text = decode(data, only=("utf-8-sig", "utf-16")).replace("\r\n", "\n")  # as kubectl
    except NotText as error:
        raise SpecError("", str(error)) from None
    documents = _json_documents(text) or [
        _YamlReader(part, first_line, warn).read() for first_line, part in _split(text)
    ]
    return [document for document in documents if document is not None]


def _json_documents(text: str) -> list[Any]:
    """Empty unless the text is a series of JSON objects. YAML reads the rest, or tells why not."""
    documents, end, decoder = [], 0, json.JSONDecoder()
    opening = re.compile(r"\s*\{")
    while start := opening.match(text, end):
        try:
            document, end = decoder.raw_decode(text, start.end() - 1)
        except (ValueError, RecursionError):
            return []
        documents.append(document)
    return [] if text[end:].strip() else documents


def _split(text: str) -> Iterator[tuple[int, str]]:
    """kubectl cuts at `---` lines before it parses, and ends every line with a newline."""
    lines = text.removesuffix("\n").split("\n")
    start = 0
    for index, line in enumerate([*lines, "---"]):
        if not line.startswith("---"):
            continue
        if line[3:].strip()[:1] not in ("", "#"):
            raise SpecError("", f"line {index + 1}, column 4: only a comment may follow ---")
        yield start + 1, "\n".join([*lines[start:index], ""])
        start = index + 1


class _YamlReader:
    """Builds one document from the parser's events, and so can stop early at a limit."""

    def __init__(self, text: str, first_line: int, warn: Warn | None) -> None:
        self._warn = warn
        self._text = text
        self._first_line = first_line
        self._events: Iterator[Any] = yaml.parse(text, Loader=_LOADER)
        self._anchors: dict[str, Any] = {}
        self._merged = 0

    def read(self) -> Any:
        try:
            document = self._value(next(self._events), depth=0) if self._next_start() else None
            if another := self._next_start():
                raise self._error(another.start_mark, "a further document must start with ---")
        except yaml.MarkedYAMLError as error:
            raise self._error(error.problem_mark, self._explain(error)) from None
        except yaml.reader.ReaderError as error:
            before = self._text.partition(chr(error.character))[0].split("\n")
            mark = yaml.Mark("", 0, len(before) - 1, len(before[-1]), None, 0)
            cause = f"the control character U+{error.character:04X} is not allowed; is this UTF-8?"
            raise self._error(mark, cause) from None
        return document

    def _explain(self, error: Any) -> str:
        """The parser's words, with the likely culprit if it is one that cannot be seen."""
        mark, lines = error.problem_mark, self._text.split("\n")
        cause = str(error.problem)
        if "cannot start any token" in cause:
            character = "".join(lines[mark.line : mark.line + 1])[mark.column : mark.column + 1]
            cause = f"{character!r} cannot start a value"
        elif error.context == "while scanning a block scalar" and "expected comment" in cause:
            cause = "text that starts with | or > needs quotes around it"
        elif error.context and error.context_mark:
            cause += f" ({error.context} from line {error.context_mark.line + self._first_line})"
        for index, line in list(enumerate(lines))[max(mark.line - 1, 0) : mark.line + 1]:
            for blank, name in _LOOK_LIKE_SPACES.items():
                if blank in line:
                    return f"{cause}; line {index + self._first_line} has {name}, not a space"
        return cause

    def _next_start(self) -> Any:
        return next((e for e in self._events if isinstance(e, yaml.DocumentStartEvent)), None)

    def _value(self, event: Any, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise self._error(event.start_mark, f"the manifest {TOO_DEEP}")
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                cause = f"*{event.anchor} needs an anchor &{event.anchor} that ends before it"
                raise self._error(event.start_mark, cause)
            return self._anchors[event.anchor]
        self._anchors.pop(event.anchor, None)
        if isinstance(event, yaml.SequenceStartEvent):
            value: Any = self._sequence(depth + 1)
        elif isinstance(event, yaml.MappingStartEvent):
            value = self._mapping(depth + 1)
        else:
            try:
                value = read_scalar(event.value, event.tag, plain=not event.style)
            except ValueError as error:
                raise self._error(event.start_mark, str(error)) from None
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def _children(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _sequence(self, depth: int) -> list[Any]:
        items = [(event, self._value(event, depth)) for event in self._children()]
        if self._warn and any(isinstance(value, str) for _, value in items):
            for event, value in items:
                word = getattr(event, "value", "true")  # an alias has none
                if isinstance(value, bool) and word.lower() not in ("true", "false"):
                    cause = (
                        f"YAML, as kubectl reads it, takes {word} for {str(value).lower()}, though "
                        f'other items of its list are text. Put it in quotes: "{word}".'
                    )
                    self._warn(str(self._error(event.start_mark, cause)))
        return [value for _, value in items]

    def _mapping(self, depth: int) -> dict[str, Any]:
        """What is written last wins, be it a repeated key or a merge."""
        mapping: dict[str, Any] = {}
        for event in self._children():
            key, value = self._value(event, depth), self._value(next(self._events), depth)
            try:
                if key == "<<" and isinstance(event, yaml.ScalarEvent) and event.implicit[0]:
                    self._merge(mapping, value if isinstance(value, list) else [value])
                else:
                    mapping[key_text(key)] = value
            except ValueError as error:
                raise self._error(event.start_mark, str(error)) from None
        return mapping

    def _merge(self, mapping: dict[str, Any], sources: list[Any]) -> None:
        for source in reversed(sources):
            if not isinstance(source, dict):
                raise ValueError("<< takes a map or a list of maps")
            self._merged += len(source) + 1
            if self._merged > MAX_VALUES:
                raise ValueError(f"merges expand to more than {MAX_VALUES:,} values")
            mapping.update(source)

    def _error(self, mark: Any, cause: str) -> SpecError:
        return SpecError(
            "", f"line {mark.line + self._first_line}, column {mark.column + 1}: {cause}"
        )
