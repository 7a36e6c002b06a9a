"""Commands that bring experiments over from other tuners."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from nasop.cli.common import bad_input, eprint, refuse

app = typer.Typer(help="Convert another tuner's experiments.", no_args_is_help=True)


@app.command()
def katib(
    file: Annotated[Path, typer.Argument(help="Katib Experiments, or - for standard input.")],
) -> None:
    """Print the equivalent NASExperiment, and on standard error what differs."""
    from nasop.api.values import MAX_BYTES
    from nasop.client.yaml_files import to_yaml
    from nasop.katib import import_experiments

    is_piped = str(file) == "-"
    try:
        with sys.stdin.buffer if is_piped else file.open("rb") as stream:
            data = stream.read(MAX_BYTES + 1)
    except OSError as error:
        refuse(f"{file}: cannot read the file: {error.strerror}")
    with bad_input("standard input" if is_piped else file):
        imported = import_experiments(data)
    for difference in imported.differences:
        eprint(f"differs: {difference}")
    # As bytes, since YAML is UTF-8 whatever the locale.
    typer.echo("---\n".join(map(to_yaml, imported.manifests)).encode(), nl=False)
