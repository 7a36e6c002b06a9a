"""A table or a text from a dataset's file, with its faults as a trial's."""

from collections.abc import Iterator
from contextlib import contextmanager

from nasop_trial.data.files import unpacked
from nasop_trial.data.places import Place
from nasop_trial.data.table.standalone.errors import TableError
from nasop_trial.data.table.standalone.text import as_utf8
from nasop_trial.errors import Invalid
from nasop_trial.log import say


@contextmanager
def as_invalid() -> Iterator[None]:
    try:
        yield
    except TableError as error:
        raise Invalid(str(error)) from None


@as_invalid()
def read_text(file: Place) -> str:
    return as_utf8(unpacked(file), str(file), say).decode()
