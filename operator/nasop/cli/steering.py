"""Commands that ask a search, running or finished, for more trials."""

from typing import Annotated

import typer

from nasop.cli.common import refuse
from nasop.cli.control import print_outcome
from nasop.cli.options import Name, Where

Values = Annotated[
    list[str], typer.Argument(metavar="NAME=VALUE...", help="The point's values, such as lr=3e-4.")
]
Numbers = Annotated[
    list[int] | None, typer.Argument(metavar="[TRIAL]...", help="The trials' numbers.")
]
Failed = Annotated[bool, typer.Option("--failed", help="All failed trials not yet tried again.")]


def add(where: Where, name: Name, values: Values) -> None:
    """Try this point next. Decisions that it leaves out are drawn."""
    from nasop.client.steering import add_point

    with where.source() as source:
        print_outcome(add_point(source, name, where.run, values))


def retry(where: Where, name: Name, trials: Numbers = None, failed: Failed = False) -> None:
    """Run the configs of some trials again, as new trials."""
    from nasop.client.steering import retry_trials

    if bool(trials) == failed:
        refuse("give the numbers of trials, or --failed")
    with where.source() as source:
        print_outcome(retry_trials(source, name, where.run, trials))
