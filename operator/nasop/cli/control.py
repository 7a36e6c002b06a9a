"""Commands that set and clear the stop flag."""

from typing import TYPE_CHECKING, Annotated

import typer

from nasop.cli.common import EXIT_FAILED, bad_input, eprint, read_duration, refuse
from nasop.cli.options import NAME, Where

if TYPE_CHECKING:
    from nasop.client.flags import Outcome

OptionalName = Annotated[str | None, NAME]
All = Annotated[bool, typer.Option("--all", help="Every experiment in the namespace or store.")]
Trial = Annotated[int | None, typer.Option(min=0, help="End this trial alone, for good.")]
Wait = Annotated[bool, typer.Option("--wait", help="Wait until it runs again. Fails if it cannot.")]
DEFAULT_TIMEOUT = "5m"
Timeout = Annotated[
    str | None,
    typer.Option(
        metavar="DURATION", help=f"How long --wait waits. The default is {DEFAULT_TIMEOUT}."
    ),
]


def stop(
    where: Where, name: OptionalName = None, trial: Trial = None, everything: All = False
) -> None:
    """Stop an experiment, whose trials checkpoint and exit, or end one trial."""
    _check_target(where, name, everything)
    if trial is None:
        return _set_flag(where, name, True)
    import asyncio

    from nasop.client.flags import stop_trial_in_store, stop_trial_on_cluster
    from nasop.store import open_store

    if not name:
        refuse("--trial needs an experiment's name")
    with bad_input():
        if where.store is None:
            cluster = where.kubeconfig, where.context, where.namespace
            return print_outcome(asyncio.run(stop_trial_on_cluster(*cluster, name, trial)))
        root, namespace = open_store(where.store), where.namespace or "default"
        return print_outcome(stop_trial_in_store(root, namespace, name, where.run, trial))


def resume(
    where: Where,
    name: OptionalName = None,
    everything: All = False,
    wait: Wait = False,
    timeout: Timeout = None,
) -> None:
    """Clear the flag that `stop` sets, and name any that is still set."""
    _check_target(where, name, everything)
    if timeout is not None and not wait:
        refuse("--timeout needs --wait")
    limit = read_duration(DEFAULT_TIMEOUT if timeout is None else timeout, "--timeout")
    _set_flag(where, name, False)
    if wait:
        _await_running(where, name, limit)


def _await_running(where: Where, name: str | None, timeout: float) -> None:
    from nasop.client.source import StoreSource
    from nasop.client.waiting import Awaited, await_running
    from nasop.store import open_store

    with where.source() as source:
        awaited = {name: Awaited(source, name, where.run)} if name else {}
        for each in [] if name else source.experiments(everywhere=where.store is not None):
            if each.status.reason == "JournalDamaged":
                eprint(f"warning: {each.namespace}/{each.name} cannot run: {each.status.message}")
            elif each.status.phase not in ("Succeeded", "Failed"):
                own = (
                    StoreSource(open_store(where.store), each.namespace) if where.store else source
                )
                awaited[f"{each.namespace}/{each.name}"] = Awaited(own, each.name)
        outcome = await_running(awaited, timeout)
    print_outcome(outcome)


def _check_target(where: Where, name: str | None, everything: bool) -> None:
    if bool(name) == everything:
        refuse("give an experiment's name, or --all")
    if where.run and (everything or where.store is None):
        refuse("--run needs a name and --store")
    if everything and where.namespace and where.store is not None:
        refuse("--all with --store is for every namespace in the store, so it takes no --namespace")


def _set_flag(where: Where, name: str | None, value: bool) -> None:
    import asyncio

    from nasop.client.flags import flag_in_store, flag_on_cluster
    from nasop.store import open_store

    with bad_input():
        if where.store is None:
            cluster = where.kubeconfig, where.context, where.namespace
            outcome = asyncio.run(flag_on_cluster(*cluster, name, value))
        else:
            root, namespace = open_store(where.store), where.namespace or "default"
            outcome = flag_in_store(root, namespace, name, where.run, value)
    print_outcome(outcome)


def print_outcome(outcome: "Outcome") -> None:
    from nasop.client.display.formatting import as_text

    for line in outcome.messages:
        typer.echo(as_text(line))
    for failure in outcome.failures:
        eprint(f"error: {failure}")
    if outcome.failures:
        raise typer.Exit(EXIT_FAILED)
