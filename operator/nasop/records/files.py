"""Writes a trial's three files."""

from collections.abc import Iterator
from contextlib import suppress

from pydantic import TypeAdapter, ValidationError

from nasop.records.rows import Row, joined
from nasop.records.spreadsheet import to_csv
from nasop.records.tensorboard import to_events
from nasop.store import Store, StoreError

JSON_LINES = "metrics.jsonl"
CSV = "metrics.csv"
EVENTS = "events.out.tfevents"

_OWN_COLUMNS = ("step", "attempt", "time")
_ROW = TypeAdapter(Row)


def write_rows(folder: Store, fresh: list[Row]) -> None:
    """Adds the rows to those in `folder`. It may be repeated."""
    rows = joined([], fresh)
    is_first = not fresh or fresh[0].report == 1
    is_new = is_first and folder.create(JSON_LINES, _lines(rows))
    if not is_new:
        rows = joined(list(read_rows(folder)), fresh)
        folder.put(JSON_LINES, _lines(rows))
    folder.put(CSV, _table(rows).encode())
    # A TensorBoard that is open notices a new file, and not one that was replaced.
    events = f"{EVENTS}.{rows[-1].report if rows else 0:010d}.nasop"
    folder.put(events, to_events(rows))
    with suppress(StoreError):  # a bucket may forbid deleting
        older = [] if is_new else folder.keys("")
        folder.delete(key for key in older if key.startswith(EVENTS) and key < events)


def _lines(rows: list[Row]) -> bytes:
    return b"".join(_ROW.dump_json(row, exclude_defaults=True) + b"\n" for row in rows)


def read_rows(folder: Store) -> Iterator[Row]:
    for line in (folder.get(JSON_LINES) or b"").splitlines():
        with suppress(ValidationError):  # someone's edit must not hold up the search
            yield _ROW.validate_json(line)


def _table(rows: list[Row]) -> str:
    cells = [
        {"step": row.step, "attempt": row.attempt, "time": round(row.time, 3)}
        | {f"metrics/{k}" if k in _OWN_COLUMNS else k: value for k, value in row.metrics.items()}
        for row in rows
    ]
    return to_csv(list(dict.fromkeys([*_OWN_COLUMNS, *(k for row in cells for k in row)])), cells)
