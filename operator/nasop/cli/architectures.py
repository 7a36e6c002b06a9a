"""How the commands that give architectures print and draw them."""

import math
import shutil
import subprocess
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nasop.cli.common import eprint, print_json, refuse

if TYPE_CHECKING:
    from nasop.client.architectures import Architecture


class Style(StrEnum):
    TABLE = "table"
    YAML = "yaml"
    JSON = "json"


Styled = Annotated[
    Style,
    typer.Option("--output", "-o", help="How to print. table shows genotypes in their notation."),
]
Plots = Annotated[Path | None, typer.Option("--plot", help="A new folder for Graphviz drawings.")]


def require_new_folder(folder: Path | None) -> None:
    from nasop.store.files import explained

    with explained("read", folder or Path()):
        if folder and folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
            refuse(f"{folder} is already there; name a new or an empty folder")


def show(architectures: "Sequence[Architecture]", style: Style, plots: Path | None) -> None:
    """Unless as JSON, a YAML list that `nasop eval` and `nasop train` read."""
    from nasop.client.display.formatting import pairs
    from nasop.client.yaml_files import to_yaml

    if style == Style.JSON:
        print_json([_as_json(each) for each in architectures])
    for index, each in enumerate(architectures if style != Style.JSON else []):
        notes = [f"({pairs(each.metrics, 4)})"] if each.metrics else []
        if each.log_probability is not None:
            notes.append(
                f"log_prob: {each.log_probability:.3f} prob: {math.exp(each.log_probability):.3g}"
            )
        item = to_yaml(each.text if style == Style.TABLE else each.as_yaml).removesuffix("...\n")
        typer.echo(" ".join([f"# ---- Arch {index}", *notes, "----"]))
        typer.echo("- " + item.rstrip().replace("\n", "\n  "))
    if plots:
        _plot(architectures, plots)


def _as_json(architecture: "Architecture") -> dict[str, object]:
    candidate = architecture.candidate
    return {
        "genotype": architecture.text,
        "logProbability": architecture.log_probability,
        "metrics": architecture.metrics,
        "parameters": candidate.parameters,
        "decisions": candidate.decisions,
        "config": candidate.config,
    }


def _plot(architectures: "Sequence[Architecture]", folder: Path) -> None:
    from nasop.network.dot import to_dot
    from nasop.store import FolderStore

    names = []
    for index, each in enumerate(architectures):
        for name, cell in each.genotype.items():
            names.append(f"{index}-{name}.dot")
            FolderStore(folder).put(names[-1], to_dot(None, [{name: cell}]).encode())
    if not (dot := shutil.which("dot")):
        eprint(f"Graphviz is not installed, so {folder} holds only its sources.")
    elif names and subprocess.run([dot, "-Tsvg", "-O", *names], cwd=folder, check=False).returncode:
        refuse(f"Graphviz could not draw what is in {folder}")
