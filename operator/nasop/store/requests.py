"""What `nasop add` and `nasop retry` ask of a run. Its engine copies them into the journal."""

from dataclasses import dataclass, field
from itertools import count
from typing import Any

from pydantic import TypeAdapter, ValidationError

from nasop.store import layout
from nasop.store.base import Store


@dataclass(frozen=True, kw_only=True)
class Request:
    point: dict[str, Any] | None = None
    retry: list[int] = field(default_factory=list)


_REQUEST = TypeAdapter(Request)


def add_request(run: Store, request: Request, known: int) -> int:
    """Returns how many there are now. At least `known` were there before."""
    data = _REQUEST.dump_json(request)
    return 1 + next(n for n in count(known) if run.create(layout.request_key(n), data))


def read_requests(run: Store, first: int) -> list[Request | None]:
    """From this number on. One that cannot be read is None."""
    found: list[Request | None] = []
    while (data := run.get(layout.request_key(first + len(found)))) is not None:
        try:
            found.append(_REQUEST.validate_json(data))
        except ValidationError:
            found.append(None)
    return found
