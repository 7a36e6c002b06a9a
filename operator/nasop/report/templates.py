"""The templates of the report and of the UI, which escape all that they are given."""

import json
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import jinja2

from nasop.engine.util import printable

FOLDER = Path(__file__).parent


def environment(*folders: Path) -> jinja2.Environment:
    made = jinja2.Environment(
        loader=jinja2.FileSystemLoader([*folders, FOLDER]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    made.filters |= {"number": number, "text": printable}
    return made


def number(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}"
    if isinstance(value, str) or value is None:
        return printable(value or "")
    return f"{value:,}" if type(value) is int else printable(json.dumps(value, ensure_ascii=False))


def file_in(package: str, name: str) -> Path:
    """A script or a style that a package ships. Importing the package would only cost time."""
    if not ((spec := find_spec(package)) and spec.origin):
        raise ModuleNotFoundError(name=package)
    return Path(spec.origin).parent / name


def plotly_script() -> Path:
    return file_in("plotly", "package_data/plotly.min.js")
