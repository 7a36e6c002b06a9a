"""The command that follows a search which runs elsewhere."""

import time
from contextlib import closing, suppress
from typing import TYPE_CHECKING

import typer

from nasop.cli.common import EXIT_FAILED, eprint
from nasop.cli.options import Name, Where
from nasop.cli.streams import exit_on_broken_pipe

if TYPE_CHECKING:
    from nasop.api.status import Status
    from nasop.client.source import Source
    from nasop.results import StoredRun

POLL_SECONDS = 1.0


def watch(where: Where, name: Name) -> None:
    """Follow a search until it ends or is stopped. Ctrl-C leaves it running."""
    exit_on_broken_pipe()
    with suppress(KeyboardInterrupt), where.source() as source:
        if follow(source, name, where.run)[0].phase == "Failed":
            raise typer.Exit(EXIT_FAILED)


def follow(source: "Source", name: str, run: str | None) -> "tuple[Status, StoredRun | None]":
    """The last status, and the run if that could be read to its end."""
    from nasop.client.display.choice import open_progress
    from nasop.engine.runtime import BackendError
    from nasop.results import FINAL_PHASES
    from nasop.store import StoreError

    found, status = _await_start(source, name, run)
    is_stale = False
    with closing(open_progress(name)) as progress:
        while found and status.phase not in FINAL_PHASES:
            progress.show(found, status)
            time.sleep(POLL_SECONDS)
            live = None
            try:
                live = None if run else source.live_status(name)  # first, so it is never the newer
                found.refresh()
                status, is_stale = live or found.status(), False
            except (StoreError, BackendError) as error:
                update = {"reason": "StoreUnavailable", "message": str(error)}
                status, is_stale = status.model_copy(update=update), True
                if live and live.phase in FINAL_PHASES:
                    status = live
        was_signal = (status.stopped_by or "").startswith(("Ctrl-C", "SIG"))
        progress.finish(
            status, found, f"{'Run it again' if was_signal else 'Clear the flag'} to go on."
        )
    return status, None if is_stale else found


def _await_start(source: "Source", name: str, run: str | None) -> "tuple[StoredRun | None, Status]":
    from nasop.engine.state import NotFound
    from nasop.results import FINAL_PHASES

    printed = None
    while True:
        live = None if run else source.live_status(name)
        try:
            if not live or live.reason != "Unseen":
                found = source.find(name, run)
                return found, live or found.status()
        except NotFound:
            if live is None:
                raise
        if live.phase in FINAL_PHASES:
            return None, live
        if live.message != printed:
            eprint(f"{name}: {(printed := live.message)}")
        time.sleep(POLL_SECONDS)
