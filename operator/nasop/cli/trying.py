"""`nasop try`: one trial on this machine, to see what a search would make of it."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nasop.cli.common import EXIT_FAILED, bad_input, eprint, load_one, refuse
from nasop.cli.manifests import Seed

if TYPE_CHECKING:
    from nasop.api.experiment import Experiment

DRY_RUN_CONFIGS = 3


def try_trial(
    file: Annotated[Path, typer.Argument(help="A manifest.")],
    resume: Annotated[
        bool, typer.Option("--resume", help="Stop it midway, and see whether it goes on.")
    ] = False,
    stop_after: Annotated[
        int | None, typer.Option(min=1, help="For --resume: stop after this many reports.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only print the command lines of a few configs.")
    ] = False,
    count: Annotated[
        int | None, typer.Option("-n", min=1, help="For --dry-run: how many. The default is 3.")
    ] = None,
    seed: Seed = None,
) -> None:
    """Run one trial here, and show what is read from it. Nothing is kept."""
    from nasop.cli.transcript import print_commands
    from nasop.client.dry_run import draw_commands
    from nasop.client.tryout import one_trial

    if resume and dry_run:
        refuse("--dry-run runs nothing, so it cannot go with --resume")
    if stop_after and not resume:
        refuse("--stop-after needs --resume")
    if count and not dry_run:
        refuse("-n needs --dry-run")
    with suppress(KeyboardInterrupt), bad_input(file):
        experiment = load_one(file, "try")
        if experiment.spec.load and not dry_run:
            eprint("spec.load is left out, as the trial runs in an empty store.")
        spec = one_trial(experiment.spec, seed)
        if dry_run:
            print_commands(spec, draw_commands(spec, count or DRY_RUN_CONFIGS))
        else:
            _run(file, experiment.model_copy(update={"spec": spec}), resume, stop_after)


def _run(file: Path, experiment: "Experiment", resume: bool, stop_after: int | None) -> None:
    import asyncio

    from nasop.backends.local.machine import Machine
    from nasop.cli.transcript import Transcript
    from nasop.client.foreground import showing_bugs
    from nasop.client.local import check_runnable, differences, is_bad_input
    from nasop.client.tryout import Tryout

    check_runnable(experiment.spec)
    machine, transcript = Machine.detect(), Transcript(experiment.spec)
    for note in differences(experiment.spec, machine):
        eprint(note)
    with showing_bugs():
        outcome = asyncio.run(Tryout(experiment, machine, transcript).run(resume, stop_after))
    if is_bad_input(outcome.status):
        refuse(f"{file}: {outcome.status.message}")
    transcript.finish(outcome)
    if outcome.has_failed:
        raise typer.Exit(EXIT_FAILED)
