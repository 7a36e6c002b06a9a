"""The `evaluate` kind of assignment."""

from collections.abc import Iterator
from typing import Any

import torch

from nasop.api.errors import validate
from nasop.api.spec import Data
from nasop.api.training import fit_training, parse_training
from nasop.protocol import Assignment
from nasop.store import Store, layout
from nasop_trial.data import load_test
from nasop_trial.model import factory_of, load_model, score
from nasop_trial.trainer.device import prepare_devices


def score_on_test_set(assignment: Assignment, store: Store) -> Iterator[dict[str, Any]]:
    """A checkpoint's metrics on the test set."""
    [task], address = assignment.tasks, assignment.store
    data = validate(Data, assignment.data, "spec.data")
    tokenizer = (store.get(layout.TOKENIZER) or b"").decode() if data.text else None
    samples = load_test(
        data, endpoint=address.endpoint, region=address.region, tokenizer=tokenizer, run=store
    )
    if samples is None:
        yield {}
        return
    model = load_model(store, task.checkpoints[0], factory_of(task.config["model"]))
    training = fit_training(parse_training(task.config.get("training")), model.info)
    model.to(prepare_devices()[0])
    sums = score(model, torch.from_numpy(samples.inputs), torch.from_numpy(samples.targets))
    yield {f"test_{name}": mean for name, mean in sums.means(training.validation_loss).items()}
