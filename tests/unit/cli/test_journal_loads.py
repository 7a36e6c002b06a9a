"""Loading the journal is most of what a command that reads takes."""

import pytest
from typer.testing import CliRunner

from nasop.cli import app
from nasop.store import FolderStore
from nasop.store.journal import Journal
from tests.large_run import write_run


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    write_run(FolderStore(folder := tmp_path_factory.mktemp("store")), "done", 25)
    return str(folder)


@pytest.mark.parametrize(
    "command",
    [
        "list",
        "trials done --sort best",
        "best done",
        "front done",
        "logs done",
        "watch done",
        "report done",
        "train done --dry-run",
        "stop done --trial 0",
        "population export done folder",
    ],
)
def test_a_command_loads_the_journal_once(store, command, monkeypatch, tmp_path):
    loads, load = [], Journal.load
    monkeypatch.setattr(Journal, "load", lambda self: loads.append(self) or load(self))
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(app, [*command.split(), "--store", store])
    assert (result.exit_code, len(loads)) == (0, 1), result.output
