"""An export's `predict.py`, and the copies of nasop's own modules with which it needs no nasop."""

import inspect
from pathlib import Path

from nasop.records import spreadsheet
from nasop_trial.data import encode_table
from nasop_trial.prediction import Predictor

SCRIPT, PACKAGE = "predict.py", "predict_lib"
_IMPORTS = {
    "from nasop.records.": "from .",
    "from nasop_trial.data import TableError, encode_table": (
        "from .encoding import encode_table\nfrom .errors import TableError"
    ),
    "from nasop_trial.prediction.": f"from {PACKAGE}.",
}


def write_predict_script(folder: Path) -> None:
    encoding, prediction = (
        Path(inspect.getfile(each)).parent for each in (encode_table, Predictor)
    )
    modules = [*encoding.glob("*.py"), prediction / "rows.py", prediction / "frames.py"]
    modules.append(Path(inspect.getfile(spreadsheet)))
    copies = {folder / PACKAGE / module.name: module for module in modules}
    (folder / PACKAGE).mkdir()
    for copy, module in (copies | {folder / SCRIPT: prediction / "script.py"}).items():
        text = module.read_text(encoding="utf-8")
        for ours, theirs in _IMPORTS.items():
            text = text.replace(ours, theirs)
        copy.write_text(text, encoding="utf-8")
