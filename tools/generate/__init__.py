"""The files that are generated from code. `python -m tools.generate` rewrites them."""

from pathlib import Path

from tools.generate.crd import crd_yaml
from tools.generate.dashboards import dashboards
from tools.generate.editor import editor_schema
from tools.generate.python_api import python_page
from tools.generate.reference import reference_page

ROOT = Path(__file__).parents[2]


def generated_files() -> dict[Path, str]:
    crd = crd_yaml()
    return {
        ROOT / "crds/nasexperiments.yaml": crd,
        ROOT / "charts/nasop/files/nasexperiments.yaml": crd,
        ROOT / "schema/nasexperiment.json": editor_schema(),
        ROOT / "docs/reference.md": reference_page(),
        ROOT / "docs/python.md": python_page(),
        **{ROOT / "charts/nasop/files/dashboards" / k: text for k, text in dashboards().items()},
    }
