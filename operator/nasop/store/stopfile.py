"""The stop-all flag as a file. People write it by hand, so reading it never raises."""

import difflib
import io
import json
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nasop.api.text import decode
from nasop.store.base import Store, StoreError
from nasop.store.files import explained, write_file
from nasop.store.folder import FolderStore
from nasop.store.layout import STOP_FILE
from nasop.store.loose_json import outer_pairs, tokens_of, unquoted

KEYS = ("REVIVE_STOP", "stop")
TRIALS_KEY = "stopTrials"
MAX_BYTES = 1 << 20

_FOLDED_KEYS = {"revivestop": "REVIVE_STOP", "stop": "stop"}
_MEANINGS = {
    **dict.fromkeys(["true", "1", "1.0", "yes", "y", "on"], True),
    **dict.fromkeys(["false", "0", "0.0", "no", "n", "off", "none", ""], False),
}


@dataclass(frozen=True)
class StopFile:
    url: str
    stop: bool | None  # None: there is no telling, so go on as before
    problem: str | None = None
    trials: frozenset[int] = frozenset()  # to stop singly


class _Contradiction(Exception):
    """Of a key that is there twice, JSON takes the last, which would hide a stop added above."""


class _Malformed(ValueError):
    """The file is no JSON object, but may still say plainly what is wanted."""

    def __init__(self, problem: str, data: bytes, text: str) -> None:
        super().__init__(problem)
        self.data, tokens = data, tokens_of(text)
        pairs = list(outer_pairs(tokens))
        words = [unquoted(token) for token in tokens if token not in ("{", "}")]
        is_one_word = len(words) == 1 and _fold(words[0]) in (*_FOLDED_KEYS, "true")
        self.stops = is_one_word or any(
            _fold(key) in _FOLDED_KEYS and _interpret(key, value)[0] for key, value in pairs
        )
        self.trials = sorted({n for pair in pairs for n in _trials(dict([pair])) or ()})


def read_stop_file(store: Store) -> StopFile:
    url = f"{store.url}/{STOP_FILE}"
    try:
        document = _read(store)
    except _Malformed as error:  # which never lifts a stop, as it may be half-written
        problem = f"{error}; taken as a stop" if error.stops else str(error)
        return StopFile(url, error.stops or None, problem, frozenset(error.trials))
    except (StoreError, OSError, ValueError) as error:
        return StopFile(url, None, str(error))
    readings = [_interpret(key, value) for key, value in document.items()]
    meanings = {meaning for meaning, _ in readings}
    stop = True if True in meanings else None if None in meanings else False
    problems = [problem for _, problem in readings if problem]
    if (trials := _trials(document)) is None:
        problems.append(f'"{TRIALS_KEY}" is not a list of trial numbers: ignored')
    return StopFile(url, stop, "; ".join(problems[:3]) or None, frozenset(trials or ()))


def add_stopped_trial(store: Store, trial: int) -> None:
    """Raises StoreError for a file that cannot be read, as it may be holding the run."""
    try:
        document = _read(store)
    except ValueError as error:
        raise StoreError(f"{store.url}/{STOP_FILE} must be mended first: {error}") from None
    document[TRIALS_KEY] = sorted({*(_trials(document) or ()), trial})
    _put(store, STOP_FILE, json.dumps(document).encode() + b"\n")


def write_stop_file(store: Store, stop: bool) -> None:
    """Keeps the file's other keys. One that is no JSON object is kept beside it."""
    try:
        document = _read(store)
    except _Malformed as error:
        _put(store, f"{STOP_FILE}.bak", error.data)
        document = {TRIALS_KEY: error.trials} if error.trials else {}
    except ValueError:
        document = {}
    except StoreError:
        # S3 may be away for a moment, which is no reason to lose the other keys.
        if not isinstance(store, FolderStore):
            raise
        document = {}
    flags = {key: stop for key in KEYS if key in document} or {KEYS[0]: stop}
    others = {key: value for key, value in document.items() if _fold(key) not in _FOLDED_KEYS}
    if isinstance(store, FolderStore):
        with suppress(OSError):
            (store.path / STOP_FILE).rmdir()
    _put(store, STOP_FILE, json.dumps(flags | others).encode() + b"\n")


def _put(store: Store, key: str, data: bytes) -> None:
    """The file is the user's own, who may have made it private, or a link."""
    own = store.path / STOP_FILE if isinstance(store, FolderStore) else None
    if own and os.access(own, os.R_OK) and own.is_file():
        target = own.resolve() if key == STOP_FILE else own.with_name(key)
        with explained("write", target):
            write_file(target, io.BytesIO(data), like=own)
    else:
        store.put(key, data)


def _read(store: Store) -> dict[str, Any]:
    data = store.get(STOP_FILE, MAX_BYTES + 1)
    if data is None:
        if isinstance(store, FolderStore):
            _check_absent(store.path / STOP_FILE)
        return {}
    if len(data) > MAX_BYTES:
        raise ValueError(f"it is larger than {MAX_BYTES >> 20} MiB")
    # Bytes that are not UTF-8 in some other key's value must not hide the flag.
    text = decode(data, errors="replace")
    if not text.strip():
        raise ValueError("it is empty")
    try:
        document = json.loads(text, strict=False, object_pairs_hook=_as_object)
    except json.JSONDecodeError as error:
        problem = (
            f"it is half-written or not JSON (line {error.lineno}, column {error.colno}); "
            'expected {"stop": true} or {"stop": false}'
        )
        raise _Malformed(problem, data, text) from None
    except _Contradiction as error:
        raise _Malformed(f'it has "{error}" twice', data, text) from None
    except (RecursionError, ValueError):
        raise ValueError("it is nested too deeply or holds too long a number") from None
    if not isinstance(document, dict):
        kind = "a list" if isinstance(document, list) else "a bare value"
        raise _Malformed(f'it holds {kind}, not an object such as {{"stop": true}}', data, text)
    return document


def _as_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    document = dict(pairs)
    for key, value in pairs:
        if key in KEYS and value is True and document[key] is not True:
            raise _Contradiction(key)
    return document


def _trials(document: dict[str, Any]) -> list[int] | None:
    trials = document.get(TRIALS_KEY, [])
    return trials if isinstance(trials, list) and all(type(n) is int for n in trials) else None


def _check_absent(path: Path) -> None:
    if path.is_dir():
        raise ValueError("it is a folder, not a file")
    if path.exists() and not path.is_file():
        raise ValueError("it is not a file")


def _fold(key: str) -> str:
    return "".join(filter(str.isalnum, key[:64])).lower()


def _interpret(key: str, value: Any) -> tuple[bool | None, str | None]:
    """What one key asks for, and what is wrong with it."""
    if key in KEYS and isinstance(value, bool):
        return value, None
    nested = isinstance(value, list | dict)
    meaning = None if nested else _MEANINGS.get(str(value).strip().lower())
    name = json.dumps(key[:64])
    if proper := _FOLDED_KEYS.get(_fold(key)):
        shown = "a list or an object" if nested else json.dumps(value)[:40]
        fault = f"is {shown}, not true or false" if key in KEYS else f'should be spelt "{proper}"'
        outcome = {True: "taken as a stop", False: "taken as no stop", None: "ignored"}[meaning]
        return meaning, f"{name} {fault}: {outcome}"
    if meaning and (near := difflib.get_close_matches(_fold(key), _FOLDED_KEYS, n=1, cutoff=0.7)):
        return False, f'{name} is ignored; did you mean "{_FOLDED_KEYS[near[0]]}"?'
    return False, None
