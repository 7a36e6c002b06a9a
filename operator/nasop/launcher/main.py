"""The command line, and the choice of what the fork server loads."""

from __future__ import annotations

import json
import os
import socket
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from . import commands, environment, server
from .channel import Channel, Message
from .runner import Runner, execute
from .supervisor import Child, Supervisor, listen

FOLDER = Path(__file__).absolute().parent
PORTABLE_OPTION = "nasop_portable"  # given with -X
_MAX_AVOIDED_MODULES = 3  # each costs a new start


def main(arguments: list[str]) -> NoReturn:
    if len(arguments) < 3:
        sys.exit(sys.modules["__main__"].__doc__)
    if arguments[0] == "--server":
        channel = Channel.of_descriptor(int(arguments[1]))
        os._exit(server.serve(channel, partial(_load, json.loads(arguments[2]))))
    if arguments[0] == "--pickled":
        _supervise_pickled(*map(int, arguments[1:]))

    path, mode, *program = arguments
    supervisor = Supervisor()
    supervisor.connect(listen(path))
    environment.apply(environment.difference(os.environ, environment.as_started()))
    _enter_code(supervisor)
    if mode == "--function":
        _supervise_function(supervisor, program[0])
    _supervise_command(supervisor, program)


def _supervise_command(supervisor: Supervisor, command: list[str]) -> NoReturn:
    if parsed := commands.parse(command):
        interpreter = parsed[0].interpreter
        _install_requirements(supervisor, interpreter[0])
        avoided: list[str] = []
        while len(avoided) <= _MAX_AVOIDED_MODULES:
            job = {"command": command, "avoided": avoided}
            if not (module := _try(supervisor, _server_under(interpreter, job))):
                break
            avoided.append(module)
    else:
        _install_requirements(supervisor, commands.python_of_path())
    _try(supervisor, partial(server.serve, load=Runner))
    supervisor.exit(1)


def _supervise_function(supervisor: Supervisor, name: str) -> NoReturn:
    python = commands.python_of_path() if PORTABLE_OPTION in sys._xoptions else sys.executable
    _install_requirements(supervisor, python)
    # If the import fails or cannot be shared, each trial makes its own, and shows how that ends.
    for is_shared in True, False:
        _try(supervisor, _server_under([python], {"function": name, "is_shared": is_shared}))
    print("nasop: a function needs Python 3.9 or later in its image", flush=True)
    supervisor.exit(1)


def _supervise_pickled(listener: int, control: int, caller: int) -> NoReturn:
    from .function import unpickled

    load = partial(unpickled, sys.stdin.buffer.read())
    sys.path[:] = json.loads(os.environ.pop("NASOP_SYS_PATH"))
    supervisor = Supervisor(caller)
    supervisor.connect(socket.socket(fileno=listener), Channel.of_descriptor(control))
    serve_function_here(supervisor, load)


def serve_function_here(
    supervisor: Supervisor, load: Callable[[], Any], files: list[Any] | None = None
) -> NoReturn:
    """Under this interpreter, and with all that it has loaded."""
    from .function import FunctionRunner

    for is_shared in True, False:
        runner = partial(FunctionRunner, load, is_shared, files)
        _try(supervisor, partial(server.serve, load=runner))
    supervisor.exit(1)


def _try(supervisor: Supervisor, fork_server: Child) -> str | None:
    """Returns only if it fails to load, and then with the module at fault, if that is known."""
    answer = supervisor.ask(fork_server) or {}
    if "loaded" in answer:
        supervisor.serve()
    if "cause" in answer:
        print(f"nasop: {answer['cause']}", flush=True)
    return answer.get("module")


def _server_under(interpreter: list[str], job: Message) -> Child:
    def run(channel: Channel) -> int:
        os.set_inheritable(channel.fileno(), True)
        arguments = [str(FOLDER), "--server", str(channel.fileno()), json.dumps(job)]
        try:
            execute([*interpreter, *arguments], os.environ)
        except OSError:
            return 1

    return run


def _load(job: Message) -> Runner:
    """Its imports come late, since the supervisor has no use for them."""
    if "function" in job:
        from .function import FunctionRunner, add_import_folders, imported

        add_import_folders()
        return FunctionRunner(partial(imported, job["function"]), job["is_shared"])
    from .script import ScriptRunner

    return ScriptRunner(job["command"], job["avoided"])


def _enter_code(supervisor: Supervisor) -> None:
    if not (folder := os.environ.get("NASOP_CODE")):
        return
    try:
        os.chdir(folder)
    except OSError as error:
        print(f"nasop: cannot enter {folder}: {error.strerror}", flush=True)
        supervisor.exit(1)
    here = str(Path.cwd())
    environment.apply({"PWD": here, **environment.prepended("PYTHONPATH", here)})


def _install_requirements(supervisor: Supervisor, python: str) -> None:
    if not (wanted := os.environ.get("NASOP_REQUIREMENTS")):
        return
    from .requirements import install

    if not (answer := supervisor.ask(partial(install, python, json.loads(wanted)))):
        supervisor.exit(1)
    environment.apply(answer["env"])
