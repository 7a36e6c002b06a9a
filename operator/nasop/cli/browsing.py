"""The command that serves the web UI."""

from contextlib import suppress
from typing import Annotated

import typer

from nasop.cli.common import refuse
from nasop.cli.options import WhereWithoutRun

DEFAULT_PORT = 8765

Port = Annotated[
    int, typer.Option(min=0, max=65535, help="The port on localhost. 0 takes any free one.")
]


def ui(where: WhereWithoutRun, port: Port = DEFAULT_PORT) -> None:
    """Serve a web page on localhost, to follow, compare and steer searches."""
    import os
    import socket

    with where.source():  # which refuses a store or a kubeconfig that is of no use
        from nasop.ui import Origin, make_app, serve

        app = make_app(Origin(where.store, where.namespace, where.kubeconfig, where.context))
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        why = os.strerror(error.errno) if error.errno else error
        refuse(f"port {port} cannot be used: {why}. Give another with --port, or 0 for any.")
    with listener, suppress(KeyboardInterrupt):
        typer.echo(
            f"Open http://127.0.0.1:{listener.getsockname()[1]}/ in a browser. Ctrl-C ends it."
        )
        serve(app, listener)
