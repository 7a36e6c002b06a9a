"""The store or the cluster that the UI shows, and the name of a run in it."""

import re
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self
from urllib.parse import quote

from nasop.api.status import Status
from nasop.client.source import Source, open_source
from nasop.engine.runtime import BackendError
from nasop.engine.state import NotFound
from nasop.store import StoreError
from nasop.store.journal import JournalError

UNREADABLE = (NotFound, StoreError, JournalError, BackendError)

_KEY = re.compile(r"(\w[\w.-]*)/(\w[\w.-]*)/([^/]+)")


class RunKey(NamedTuple):
    namespace: str
    name: str
    run: str

    @classmethod
    def parse(cls, text: str) -> Self:
        """Raises NotFound."""
        if not (match := _KEY.fullmatch(text)):
            raise NotFound(f'"{text}" names no run')
        return cls(*match.groups())

    def __str__(self) -> str:
        return "/".join(self)

    @property
    def url(self) -> str:
        return f"/runs/{quote(str(self))}"

    def is_subject_of(self, status: Status) -> bool:
        """A cluster's status is about the experiment's current run."""
        return not status.storage or status.storage.endswith(f"/{self}")


@dataclass(frozen=True)
class Origin:
    store: str | None
    namespace: str | None
    kubeconfig: Path | None = None
    context: str | None = None

    def open(self, namespace: str | None) -> AbstractContextManager[Source]:
        return open_source(self.store, namespace, self.kubeconfig, self.context)

    @property
    def label(self) -> str:
        if self.store is not None:
            return f"the store {self.store}"
        return f"the cluster of the context {self.context}" if self.context else "the cluster"

    def options(self, key: RunKey) -> list[str]:
        """With which a command finds that run."""
        is_default = self.store is not None and key.namespace == "default"
        given = {
            "--run": key.run,
            "--namespace": None if is_default else key.namespace,
            "--store": self.store,
            "--kubeconfig": self.kubeconfig,
            "--context": self.context,
        }
        return [word for name, value in given.items() if value for word in (name, str(value))]
