"""The argparse options that a script declares, read from its syntax tree."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from nasop.client.init.source import UNKNOWN, Source

_SWITCHES = "store_true", "store_false", "BooleanOptionalAction"
_WITHOUT_VALUE = (*_SWITCHES, "store_const", "append_const", "count", "help", "version")


@dataclass(frozen=True, kw_only=True)
class Option:
    spellings: tuple[str, ...]  # `-b` and `--batch-size`, or a positional argument's name
    dest: str
    action: str
    type: str  # the name of its function, if it has one
    nargs: Any
    default: Any
    choices: Any  # a list, None or UNKNOWN
    help: str
    is_required: bool
    is_conditional: bool  # declared under an `if`, so the parser may lack it
    subcommand: tuple[str, ...]  # empty for the main parser's
    group: int | None  # the line of its mutually exclusive group

    @property
    def is_positional(self) -> bool:
        return not self.spellings[0].startswith("-")

    @property
    def is_switch(self) -> bool:
        return self.action in _SWITCHES

    @property
    def takes_value(self) -> bool:
        return self.action not in _WITHOUT_VALUE

    @property
    def flag(self) -> str | None:
        """Its name under `trial.flags`, which writes two dashes."""
        return next((each[2:] for each in self.spellings if each.startswith("--")), None)

    @property
    def title(self) -> str:
        return f"--{self.flag}" if self.flag else self.spellings[0]


@dataclass(frozen=True)
class Interface:
    options: list[Option]
    subcommands: list[tuple[str, ...]]


@dataclass(frozen=True)
class _Parser:
    """What `add_argument` is called on."""

    subcommand: tuple[str, ...] = ()
    group: int | None = None
    is_required: bool = False


def read_interface(script: Path, source: Source) -> Interface:
    """A script that makes no parser may import one, or its options, from a file beside it."""
    sources = [source]
    if not any(source.called(call) == "ArgumentParser" for call in source.calls()):
        sources += _imported(script, source)
    options: dict[tuple[tuple[str, ...], str], Option] = {}
    subcommands = []
    for each in sources:
        for call in each.calls():
            if each.called(call) == "add_parser":
                subcommands.append(_parser(each, call, call.lineno).subcommand)
            elif each.called(call) == "add_argument" and (option := _option(each, call)):
                options[option.subcommand, option.title] = option
            elif each.called(call) == "set_defaults":
                defaults = {keyword.arg: each.value(keyword.value) for keyword in call.keywords}
                options = {
                    key: replace(option, default=defaults.get(option.dest, option.default))
                    for key, option in options.items()
                }
    return Interface(list(options.values()), list(filter(None, subcommands)))


def _imported(script: Path, source: Source) -> Iterator[Source]:
    for name in dict.fromkeys(source.imports()):
        if (path := script.parent / f"{name.replace('.', '/')}.py").is_file():
            module = Source(path)
            # An import does not run what stands under `if __name__ == "__main__"`.
            module.tree.body = [node for node in module.tree.body if not _is_main_block(node)]
            yield module


def _is_main_block(node: ast.AST) -> bool:
    return isinstance(node, ast.If) and "__main__" in ast.unparse(node.test)


def _option(source: Source, call: ast.Call) -> Option | None:
    """None if its names are computed."""
    spellings = tuple(map(source.value, call.args))
    if not spellings or not all(isinstance(each, str) and each.strip("-") for each in spellings):
        return None
    given = {keyword.arg: keyword.value for keyword in call.keywords}

    def value(name: str, default: Any = None) -> Any:
        return source.value(given[name]) if name in given else default

    def name_of(name: str) -> str:
        if isinstance(text := value(name, ""), str):
            return text
        return ast.unparse(given[name]).rpartition(".")[2]

    method = source.definition(call.func)
    owner = method.value if isinstance(method, ast.Attribute) else method
    parser = _parser(source, owner, call.lineno)
    longest = next((each for each in spellings if each.startswith("--")), spellings[0])
    dest, text, choices = value("dest"), value("help"), value("choices")
    is_needed = not longest.startswith("-") and value("nargs") not in ("?", "*", UNKNOWN)
    return Option(
        spellings=spellings,
        dest=dest if isinstance(dest, str) else longest.lstrip("-").replace("-", "_"),
        # With **kwargs, it may do anything.
        action="unknown" if None in given else name_of("action") or "store",
        type=name_of("type"),
        nargs=value("nargs"),
        default=value("default"),
        choices=choices if choices is None or isinstance(choices, list) else UNKNOWN,
        help=text if isinstance(text, str) else "",
        is_required=is_needed or parser.is_required or value("required") is True,
        is_conditional=_is_conditional(source, call),
        subcommand=parser.subcommand,
        group=parser.group,
    )


def _is_conditional(source: Source, call: ast.Call) -> bool:
    return any(
        isinstance(node, ast.If) and node.lineno <= call.lineno <= (node.end_lineno or 0)
        for node in ast.walk(source.tree)
        if not _is_main_block(node)
    )


def _parser(source: Source, node: ast.expr, line: int) -> _Parser:
    """Follows a name to its last assignment above `line`, as scripts reuse `p` and `group`."""
    if isinstance(node, ast.Name):
        above = [
            each
            for each in ast.walk(source.tree)
            if isinstance(each, ast.Assign)
            and each.lineno < line
            and ast.unparse(each.targets[0]) == node.id
        ]
        last = max(above, key=lambda each: each.lineno, default=None)
        return _parser(source, last.value, last.lineno) if last else _Parser()
    if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute)):
        return _Parser()
    outer = _parser(source, node.func.value, line)
    if node.func.attr == "add_parser" and node.args:
        name = source.value(node.args[0])
        return _Parser((*outer.subcommand, name)) if isinstance(name, str) else outer
    if node.func.attr == "add_mutually_exclusive_group":
        needed = any(k.arg == "required" and source.value(k.value) is True for k in node.keywords)
        return _Parser(outer.subcommand, node.lineno, needed)
    return outer
