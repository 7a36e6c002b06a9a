"""What the arguments after `--` settle: a script's subcommand, and some of its options."""

import argparse
from dataclasses import dataclass
from typing import NoReturn

from nasop.api.errors import SpecError
from nasop.client.init.options import Interface, Option

_TRAINING = "train", "fit"


@dataclass(frozen=True)
class Level:
    """The main parser, or a subcommand's."""

    words: list[str]  # its name, if it is a subcommand, and the arguments that were given for it
    open_options: list[Option]  # those that the arguments leave unset


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise SpecError("", f"the arguments after -- do not suit the script: {message}")


def levels_of(interface: Interface, given: list[str]) -> list[Level]:
    """Raises SpecError."""
    levels: list[Level] = []
    path: tuple[str, ...] = ()
    while True:
        below = [each[-1] for each in interface.subcommands if each[:-1] == path]
        end = next((at for at, word in enumerate(given) if word in below), None)
        name = None if not below else _usual(below) if end is None else given[end]
        options = [option for option in interface.options if option.subcommand == path]
        own, given = given[:end], [] if end is None else given[end + 1 :]
        unset, others = _unset(options, own)
        if name and end is None:  # what the main parser does not know is the subcommand's
            own, given = [word for word in own if word not in others], others
        levels.append(Level([*path[-1:], *own], unset))
        if name is None:
            return levels
        path = (*path, name)


def _usual(subcommands: list[str]) -> str:
    if len(subcommands) == 1:
        return subcommands[0]
    if name := next((each for each in _TRAINING if each in subcommands), None):
        return name
    raise SpecError("", f"name one of the script's subcommands after --: {', '.join(subcommands)}")


def _unset(options: list[Option], words: list[str]) -> tuple[list[Option], list[str]]:
    """Also gives the words that no option takes. Only argparse knows all its spellings."""
    parser = _Parser(add_help=False, conflict_handler="resolve")
    for number, option in enumerate(options):
        is_plain = isinstance(option.nargs, int) or option.nargs in ("?", "*", "+")
        nargs = option.nargs if is_plain and option.nargs else None
        if option.is_positional:
            parser.add_argument(str(number), nargs="?" if nargs in (None, "?", 1) else "*")
        elif option.takes_value:
            parser.add_argument(
                *option.spellings, dest=str(number), nargs=nargs, const=nargs == "?" or None
            )
        else:
            negated = [f"--no-{option.flag}"] * (option.action == "BooleanOptionalAction")
            parser.add_argument(*option.spellings, *negated, dest=str(number), action="count")
    found, others = parser.parse_known_args(words)
    taken = [option for number, option in enumerate(options) if getattr(found, str(number), None)]
    groups = {option.group for option in taken} - {None}
    return [each for each in options if each not in taken and each.group not in groups], others
