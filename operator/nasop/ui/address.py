"""A view's URL, which holds all that the user has chosen."""

from dataclasses import dataclass
from urllib.parse import parse_qs, urlencode

from nasop.api.errors import SpecError


@dataclass(frozen=True)
class Address:
    path: str
    query: dict[str, list[str]]

    @classmethod
    def parse(cls, path: str, query: str) -> "Address":
        return cls(path, parse_qs(query))

    def get(self, name: str) -> str:
        return self.query.get(name, [""])[0]

    def number(self, name: str) -> int | None:
        """Raises SpecError."""
        if not (text := self.get(name)):
            return None
        if not (text.isascii() and text.isdecimal() and len(text) < 19):
            raise SpecError(name, f'expected a whole number, not "{text}"')
        return int(text)

    def only(self, *names: str) -> "Address":
        return Address(self.path, {k: v for k, v in self.query.items() if k in names})

    def link(self, path: str | None = None, **changes: object) -> str:
        """With None, a value is left out."""
        query = {k: v for k, v in (self.query | changes).items() if v not in (None, "")}
        return (path or self.path) + (f"?{urlencode(query, doseq=True)}" if query else "")
