"""What the shell offers on Tab."""

import os
import shlex
import sys
from contextlib import redirect_stdout, suppress
from io import StringIO

import typer

_NO_FILES = ":4"  # a directive to kubectl


def experiment_names(context: typer.Context, incomplete: str) -> list[str]:
    from nasop.client.source import open_source

    where = [context.params.get(key) for key in ("store", "namespace", "kubeconfig", "context")]
    with suppress(Exception), open_source(*where) as source:  # Tab is no time for an error
        return [name for name in source.names() if name.startswith(incomplete)]
    return []


def complete_for_kubectl() -> None:
    """kubectl runs this as `kubectl_complete-nas`, with the words that follow `kubectl nas`."""
    from nasop.cli import app

    words = ["nasop", *(sys.argv[1:] or [""])]
    os.environ.update(
        _NASOP_COMPLETE="complete_bash",
        COMP_WORDS=shlex.join(words),
        COMP_CWORD=str(len(words) - 1),
    )
    with redirect_stdout(StringIO()) as offered, suppress(SystemExit):
        app(prog_name="nasop")
    if offers := offered.getvalue().split():
        print(*offers, _NO_FILES, sep="\n")
