"""`spec.training` once its decisions are drawn."""

import math
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, WithJsonSchema
from pydantic.alias_generators import to_camel

from nasop.api.base import Model
from nasop.api.datasets import DatasetInfo
from nasop.api.errors import SpecError, did_you_mean, show, validate
from nasop.api.units import Number, number_schema, unquote_number

# By the data's task. The first loss is the default.
TRAINER_METRICS = {
    "classification": ("train_loss", "train_accuracy", "val_loss", "val_accuracy"),
    "regression": ("train_loss", "train_mae", "train_rmse", "val_loss", "val_mae", "val_rmse"),
    "language": tuple(
        f"{part}_{name}" for part in ("train", "val") for name in ("loss", "accuracy", "perplexity")
    ),
}
# A classifier also reports these, if the spec names any of them.
CLASS_METRICS = ("val_roc_auc", "val_average_precision", "val_f1", "val_balanced_accuracy")
LOSSES = {
    "classification": ("crossEntropy", "nll"),
    "regression": ("mse", "mae"),
    "language": ("crossEntropy", "nll"),
}
Loss = Literal["crossEntropy", "nll", "mse", "mae"]

# The arguments of each torch.optim class, without those that only choose an implementation.
OPTIMIZERS = {
    "Adadelta": "lr rho eps weight_decay",
    "Adafactor": "lr beta2_decay eps d weight_decay",
    "Adagrad": "lr lr_decay weight_decay initial_accumulator_value eps",
    "Adam": "lr betas eps weight_decay amsgrad decoupled_weight_decay",
    "Adamax": "lr betas eps weight_decay",
    "AdamW": "lr betas eps weight_decay amsgrad",
    "ASGD": "lr lambd alpha t0 weight_decay",
    "LBFGS": "lr max_iter max_eval tolerance_grad tolerance_change history_size line_search_fn",
    "NAdam": "lr betas eps weight_decay momentum_decay decoupled_weight_decay",
    "RAdam": "lr betas eps weight_decay decoupled_weight_decay",
    "RMSprop": "lr alpha eps weight_decay momentum centered",
    "Rprop": "lr etas step_sizes",
    "SGD": "lr momentum dampening weight_decay nesterov",
}
_UNUSABLE_OPTIMIZERS = {
    "SparseAdam": "it needs sparse gradients, which no layer has",
    "Muon": "it cannot train biases",
}
SCHEDULES = {
    "cosine": "period min_lr",
    "cosineRestarts": "period period_factor min_lr",
    "step": "period factor",
    "linear": "",
}


def _no_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"expected a number, not {str(value).lower()}")
    return value


def _below_one(values: tuple[float, float]) -> tuple[float, float]:
    if max(values) >= 1:
        raise ValueError("both must be below 1")
    return values


def _class_weights(value: Any) -> str | dict[str, float]:
    if value in ("none", "balanced"):
        return str(value)
    if not (isinstance(value, dict) and value):
        raise ValueError(
            f"expected none, balanced or a map of labels to weights, not {show(value)}"
        )
    weights = {label: unquote_number(weight) for label, weight in value.items()}
    for label, weight in weights.items():
        if type(weight) not in (int, float) or not 0 < weight < math.inf:
            raise ValueError(f"the weight of {show(label)} must be above 0, not {show(weight)}")
    return weights


_FINITE = Field(strict=True, allow_inf_nan=False)
Amount = Annotated[Number, _FINITE, Field(ge=0), number_schema(minimum=0)]
# Lax, so that 64.0 is read as the count that it is meant to be.
Count = Annotated[int, Field(strict=False, ge=1), BeforeValidator(_no_boolean)]
Pair = Annotated[tuple[Amount, Amount], Field(strict=False)]


class Optimizer(Model):
    """An argument that is left out has PyTorch's default."""

    name: str = "Adam"
    """A class in `torch.optim`. The other fields are its arguments."""
    lr: Amount | None = None
    alpha: Amount | None = None
    amsgrad: bool | None = None
    beta2_decay: Annotated[Number, _FINITE] | None = None
    betas: Annotated[Pair, AfterValidator(_below_one)] | None = None
    centered: bool | None = None
    d: Amount | None = None
    dampening: Amount | None = None
    decoupled_weight_decay: bool | None = None
    eps: Amount | None = None
    etas: Pair | None = None
    history_size: Count | None = None
    initial_accumulator_value: Amount | None = None
    lambd: Amount | None = None
    line_search_fn: Literal["strong_wolfe"] | None = None
    lr_decay: Amount | None = None
    max_eval: Count | None = None
    max_iter: Count | None = None
    momentum: Amount | None = None
    momentum_decay: Amount | None = None
    nesterov: bool | None = None
    rho: Amount | None = None
    step_sizes: Pair | None = None
    t0: Amount | None = None
    tolerance_change: Amount | None = None
    tolerance_grad: Amount | None = None
    weight_decay: Amount | None = None

    @property
    def arguments(self) -> dict[str, Any]:
        """The keyword arguments for the class."""
        return self.model_dump(exclude={"name"}, exclude_none=True)


class _Adafactor(Optimizer):
    eps: Pair | None = None  # type: ignore[assignment]


class Schedule(Model):
    name: str
    """`cosine`, `cosineRestarts`, `step`, or `linear`: batch by batch, up over the first tenth of
    training and then down to 0."""
    period: Count | None = None
    """Epochs to the end of the cosine (by default all), to the first restart, or between steps."""
    period_factor: Count = 1
    """Each period after a restart is this many times longer."""
    min_lr: Amount = 0.0
    """The learning rate at the end of a cosine."""
    factor: Amount = 0.1
    """Each step multiplies the learning rate by this."""


class Augment(Model):
    crop: Annotated[int, Field(strict=False, ge=0, le=1000), BeforeValidator(_no_boolean)] = 0
    """Each image is padded with this many black pixels, and cropped at random to its size."""
    flip: bool = False
    """Half of the images are mirrored left to right."""
    cutout: Annotated[int, Field(strict=False, ge=0, le=1000), BeforeValidator(_no_boolean)] = 0
    """A square of this side, centred on a random pixel, is blanked after normalising."""


class Normalize(Model):
    inputs: bool = True
    """Each column, or each channel of an image, is brought to mean 0 and deviation 1."""
    targets: bool = True
    """The same for the targets of a regression. Predictions and errors keep their units."""


class Training(Model):
    epochs: Count = 10
    """Passes over the training data. Each is one step of the trial."""
    batch_size: Count = 128
    """Samples in a batch."""
    optimizer: Optimizer = Optimizer()
    """A name, or a map with `name` and the arguments."""
    schedule: Schedule | None = None
    """How the learning rate changes from epoch to epoch. The default is not at all."""
    loss: Loss | None = None
    """What training minimises. The default is `crossEntropy`, or `mse` for a regression."""
    validation_loss: Loss | None = None
    """What `val_loss` measures. The default is `loss`."""
    class_weights: Annotated[
        Literal["none", "balanced"] | dict[str, float],
        PlainValidator(_class_weights),
        WithJsonSchema({"type": ["string", "object"], "title": "text or map"}),
    ] = "none"
    """How much each class counts in the loss that is minimised: `none`, `balanced`, or a map from
    labels to weights, in which the others weigh 1."""
    max_steps: Count | None = None
    """An epoch ends after this many batches."""
    clip_norm: Annotated[Amount, Field(gt=0)] | None = None
    """Gradients are scaled down to this L2 norm."""
    precision: Literal["float32", "bfloat16", "float16"] = "float32"
    """With one of the 16-bit types, training uses mixed precision."""
    shuffle: bool = True
    """Whether each epoch takes the samples in an order of its own."""
    augment: Augment | None = None
    """For images. The default is none, but `{crop: 4, flip: true}` for CIFAR."""
    drop_path: Annotated[Amount, Field(lt=1)] = 0.0
    """In a cell, the chance that a sample skips an edge's operation. It grows to this from 0."""
    auxiliary_weight: Amount = 0.0
    """The weight of the loss of a second classifier, which reads the last reduction cell."""
    normalize: Normalize = Normalize()
    """By the statistics of the samples that are trained on."""
    histograms: bool = False
    """Whether each epoch records histograms of the weights, for TensorBoard."""


def parse_training(value: dict[str, Any] | None) -> Training:
    """Raises SpecError."""
    if not isinstance(value, dict):
        return validate(Training, {} if value is None else value, "spec.training")
    fields = {key: item for key, item in value.items() if item is not None}
    if "optimizer" in fields:
        fields["optimizer"] = _parse_optimizer(fields["optimizer"])
    if "schedule" in fields:
        fields["schedule"] = _parse_schedule(fields["schedule"])
    training = validate(Training, fields, "spec.training")
    if training.precision == "float16" and training.optimizer.name == "LBFGS":
        raise SpecError("spec.training.precision", "LBFGS cannot train in float16")
    return training


def fit_training(training: Training, info: DatasetInfo) -> Training:
    """With the defaults that depend on the data. Raises SpecError if it does not suit it."""
    losses = LOSSES[info.task]
    loss = training.loss or losses[0]
    chosen = {"loss": loss, "validation_loss": training.validation_loss or loss}
    for field, name in chosen.items():
        if name not in losses:
            cause = f"{name} is not for a {info.task}; use {' or '.join(losses)}"
            raise SpecError(f"spec.training.{to_camel(field)}", cause)
    if training.class_weights != "none" and info.task != "classification":
        cause = f"is for classification, and the task is {info.task}"
        raise SpecError("spec.training.classWeights", cause)
    if training.augment not in (None, Augment()) and len(info.shape) != 3:
        raise SpecError("spec.training.augment", "is for images, and the data has none")
    return training.model_copy(update=chosen)


def _parse_optimizer(value: Any) -> Optimizer:
    path = "spec.training.optimizer"
    fields = {"name": "Adam", **_as_map(value, path)}
    if reason := _UNUSABLE_OPTIMIZERS.get(str(fields["name"])):
        raise SpecError(f"{path}.name", f"{fields['name']} cannot be used: {reason}")
    fields = _known_fields(fields, OPTIMIZERS, path)
    optimizer = validate(_Adafactor if fields["name"] == "Adafactor" else Optimizer, fields, path)
    if optimizer.nesterov and (not optimizer.momentum or optimizer.dampening):
        raise SpecError(f"{path}.nesterov", "needs a momentum above 0 and no dampening")
    return optimizer


def _parse_schedule(value: Any) -> Schedule | None:
    path = "spec.training.schedule"
    fields = _known_fields(_as_map(value, path), {**SCHEDULES, "none": ""}, path)
    if fields["name"] == "none":
        return None
    schedule = validate(Schedule, fields, path)
    if schedule.period is None and schedule.name not in ("cosine", "linear"):
        raise SpecError(f"{path}.period", f"{schedule.name} needs a period, in epochs")
    return schedule


def _as_map(value: Any, path: str) -> dict[str, Any]:
    if isinstance(value, str):
        return {"name": value}
    if not isinstance(value, dict):
        raise SpecError(path, "expected a name, or a map with `name` and arguments")
    return {key: item for key, item in value.items() if item is not None}


@cache
def _by_field(arguments: str) -> dict[str, str]:
    return {to_camel(argument): argument for argument in ["name", *arguments.split()]}


def _known_fields(given: dict[str, Any], table: dict[str, str], path: str) -> dict[str, Any]:
    """`given` in camelCase, if `table` has its name and each of its arguments."""
    if "name" not in given:
        raise SpecError(f"{path}.name", f"is required; expected one of {', '.join(table)}")
    name = str(given["name"])
    if name not in table:
        raise SpecError(f"{path}.name", f'unknown name "{name}"{did_you_mean(name, table)}')
    accepted = _by_field(table[name])
    fields: dict[str, Any] = {}
    for key, item in given.items():
        field = to_camel(key) if key in accepted.values() else key
        if field not in accepted:
            hint = did_you_mean(str(key), accepted.keys() - {"name"})
            raise SpecError(f"{path}.{key}", f'{name} has no argument "{key}"{hint}')
        if field in fields:
            raise SpecError(f"{path}.{key}", f"given twice, as {field} and {accepted[field]}")
        fields[field] = item
    return fields
