"""The `evaluate` kind of assignment."""

from collections.abc import Iterator
from typing import Any

import torch

from nasop.api.errors import validate
from nasop.api.spec import Data
from nasop.api.training import fit_training, parse_training
from nasop.protocol import Assignment
from nasop.store import Store, layout
from nasop_trial.data import load_test, require_two_test_classes
from nasop_trial.model import class_metrics, factory_of, load_model, score
from nasop_trial.trainer.device import prepare_devices


def score_on_test_set(assignment: Assignment, store: Store) -> Iterator[dict[str, Any]]:
    """A checkpoint's metrics on the test set."""
    [task], address = assignment.tasks, assignment.store
    data = validate(Data, assignment.data, "spec.data")
    tokenizer = (store.get(layout.TOKENIZER) or b"").decode() if data.text else None
    samples = load_test(
        data,
        endpoint=address.endpoint,
        region=address.region,
        tokenizer=tokenizer,
        run=store,
        fold=data.fold_of(task.repeat),
    )
    if samples is None:
        yield {}
        return
    model = load_model(store, task.checkpoints[0], factory_of(task.config["model"]))
    training = fit_training(parse_training(task.config.get("training")), model.info)
    model.to(prepare_devices()[0])
    inputs, targets = torch.from_numpy(samples.inputs), torch.from_numpy(samples.targets)
    sums = score(model, inputs, targets, keeps_outputs=assignment.class_metrics)
    found = sums.means(training.validation_loss)
    if assignment.class_metrics:
        classes, label = model.names["classes"], model.names.get("positive")
        require_two_test_classes(classes, samples.targets)
        positive = None if label is None else classes.index(label)
        found |= class_metrics(sums.outputs, targets, positive)
    yield {f"test_{name}": value for name, value in found.items()}
