"""A manifest for a table: a search over multi-layer perceptrons, with the built-in trainer."""

import io
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path

from nasop.api.data import Data
from nasop.api.errors import SpecError, validate
from nasop.api.units import counted
from nasop.client.init.layout import comment_lines, header, inline, objective
from nasop_trial.data import load_dataset, usable_columns
from nasop_trial.errors import Invalid

_GOALS = {"classification": ("val_accuracy", "maximize"), "regression": ("val_rmse", "minimize")}
_WHY = "It is measured on the validation rows."


def table_manifest(
    table: Path,
    targets: list[str],
    task: str | None,
    goal: tuple[str, str] | None,
    warn: Callable[[str], None],
) -> str:
    """Reads the table as a trial will, so that its faults show now. Raises SpecError."""
    given = {
        "path": table.as_posix(),
        "target": targets if len(targets) > 1 else targets[0],
        "task": task,
    }
    try:
        with redirect_stdout(io.StringIO()):  # the trial's log
            features, faults = usable_columns(table, validate(Data, given, "spec.data"))
            notes = [f"Left out {title}: {fault}" for title, fault in faults.items()]
            if not features:
                raise Invalid("\n".join([f"{table} has no column to predict from.", *notes]))
            dataset = load_dataset(validate(Data, given | {"features": features}, "spec.data"))
    except (Invalid, SpecError) as error:
        raise SpecError("", _in_options(str(error))) from None
    for text in (*notes, *dataset.warnings):
        warn(text)
    info, rows = dataset.info, len(dataset.train.targets)
    outputs = counted(info.outputs, "target") if info.task == "regression" else "each class"
    # About 30 updates an epoch at least, and few epochs of large batches for a large table.
    batch_size = next((size for size in (512, 128, 64) if rows >= 30 * size), 32)
    return f"""\
{header(table)}{objective(*(goal or _GOALS[info.task]), _WHY)}\
  data:
    path: {inline(given["path"])}
    target: {inline(given["target"])}
    task: {info.task}
    # The columns to predict from. Remove any that will be unknown when you predict.
    features: {inline(features)}
{comment_lines(notes, "    ")}\
    validation: 0.2  # this share of the rows scores the trials, and is not trained on
    # test: test.csv  # rows that score the best trial at the end
  # Each choice, int, uniform and logUniform is a decision that the search makes.
  model:
    layers:
      - repeat:
          times: {{int: [1, 3]}}
          layers:
            - dense: {{units: {{choice: [32, 64, 128, 256]}}}}
            - activation: relu
            - dropout: {{rate: {{uniform: [0, 0.3]}}}}
      - dense: {{units: {info.outputs}}}  # one output for {outputs}
  training:
    epochs: {30 if rows < 100_000 else 10}
    batchSize: {batch_size}
    optimizer: {{name: AdamW, lr: {{logUniform: [0.0003, 0.03]}}}}
  # Ends weak trials early, from their third epoch on.
  scheduler: {{algorithm: asha, minSteps: 3}}
  budget: {{trials: 20, parallel: 2}}
"""


def _in_options(message: str) -> str:
    """There is no manifest yet, so the user can only change the command."""
    message = message.replace("spec.data.task: is needed", "--task is needed")
    return message.replace("spec.data.task", "--task").replace("spec.data.target", "--target")
