"""The arguments and options that commands share."""

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from nasop.cli.common import bad_input
from nasop.cli.completion import experiment_names
from nasop.client import DEFAULT_STORE

if TYPE_CHECKING:
    from nasop.client.source import Source
    from nasop.results import StoredRun

NAME = typer.Argument(help="The experiment.", autocompletion=experiment_names)
OUTPUT = typer.Option("--output", "-o", help="How to print.")
_NAMESPACE = typer.Option("--namespace", "-n", help="The experiment's namespace.")
_STORE_HELP = "A folder or s3://bucket/prefix, in place of a cluster."
_LOCAL_HELP = f"A folder, or s3://bucket/prefix. The default is storage.url, or ./{DEFAULT_STORE}."


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"


Name = Annotated[str, NAME]
Output = Annotated[Format, OUTPUT]
TrialNumber = Annotated[
    int | None, typer.Argument(min=0, help="The trial's number. The default is the best.")
]
LocalStore = Annotated[str | None, typer.Option(help=_LOCAL_HELP, metavar="DIR_OR_URL")]
Kubeconfig = Annotated[
    Path | None, typer.Option(help="The kubeconfig file. The default is kubectl's.")
]
Context = Annotated[
    str | None, typer.Option(help="The kubeconfig's context. The default is its current one.")
]


@dataclass(frozen=True)
class Where:
    """The options that find a run. A command takes them all as its parameter `where`."""

    store: Annotated[str | None, typer.Option(help=_STORE_HELP, metavar="DIR_OR_URL")] = None
    namespace: Annotated[str | None, _NAMESPACE] = None
    run: Annotated[str | None, typer.Option(help="Which run. The default is the latest.")] = None
    kubeconfig: Kubeconfig = None
    context: Context = None

    @contextmanager
    def source(self) -> Iterator["Source"]:
        from nasop.client.source import open_source

        advice = "" if self.store is not None else "For a run on this machine, give --store."
        with (
            bad_input(without_cluster=advice),
            open_source(self.store, self.namespace, self.kubeconfig, self.context) as source,
        ):
            yield source

    @contextmanager
    def open(self, name: str) -> Iterator["StoredRun"]:
        with self.source() as source:
            yield source.find(name, self.run)


@dataclass(frozen=True)
class WhereWithoutRun(Where):
    run: None = field(default=None, init=False)


def expand_where(command: Callable[..., None]) -> Callable[..., None]:
    """Shows typer, which has no groups of options, the fields of `where` in its place.

    To change one of them for a command, annotate `where` with a subclass.
    """
    own = dict(inspect.signature(command).parameters)
    if "where" not in own:
        return command
    group = own.pop("where").annotation
    shared = inspect.signature(group).parameters

    @functools.wraps(command)
    def expanded(**given: Any) -> None:
        where = group(**{name: given.pop(name) for name in shared})
        command(where=where, **given)

    parameters = [*own.values(), *shared.values()]
    expanded.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    expanded.__annotations__ = {each.name: each.annotation for each in parameters}
    return expanded
