"""The lines that every manifest of `nasop init` has, and values and comments as YAML."""

import re
import textwrap
from pathlib import Path
from typing import Any

from nasop.api.base import KIND
from nasop.api.experiment import MAX_NAME
from nasop.client.yaml_files import to_yaml

_LONGEST_COMMENT, _LINE = 70, 94


def name_for(file: Path) -> str:
    """The file's name as an experiment's."""
    stem = Path(file.name.removesuffix(".gz")).stem.lower()
    return re.sub(r"[^a-z0-9]+", "-", stem)[:MAX_NAME].strip("-") or "search"


def header(file: Path) -> str:
    return f"""\
# A search to start from. `nasop try` runs one trial of it, and `nasop run` runs them all.
# Paths start at the folder in which you run nasop.
apiVersion: nasop.dev/v1alpha1
kind: {KIND}
metadata:
  name: {inline(name_for(file))}
spec:
"""


def objective(metric: str, direction: str, why: str) -> str:
    return f"""\
  # The score that the search improves. {why}
  objectives:
    - {inline({"metric": metric, "direction": direction})}
"""


def inline(value: Any) -> str:
    """On one line, and quoted wherever YAML would read text as something else."""
    if isinstance(value, dict):
        return f"{{{', '.join(f'{inline(key)}: {inline(item)}' for key, item in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(inline, value))}]"
    item = to_yaml([value]).strip()  # in a list, commas and brackets get quotes too
    return item.removeprefix("- ") if item.startswith("- ") else item[1:-1]


def comment(text: str) -> str:
    """For the end of a line."""
    short = textwrap.shorten(_on_one_line(text), _LONGEST_COMMENT)
    return f"  # {short}" if short else ""


def comment_lines(texts: list[str], indent: str) -> str:
    lines = (line for text in texts for line in textwrap.wrap(_on_one_line(text), _LINE))
    return "".join(f"{indent}# {line}\n" for line in lines)


def _on_one_line(text: str) -> str:
    """A line break in the user's text would end the comment."""
    return "".join(each if each.isprintable() else " " for each in text)
