"""The datasets that the built-in trainer reads, as far as they can be judged without the files."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from pydantic.alias_generators import to_camel

from nasop.api.data import Data, Task
from nasop.api.errors import SpecError, did_you_mean, show

DataKind = Literal["text", "table", "other"]


@dataclass(frozen=True)
class DatasetInfo:
    shape: tuple[int, ...]  # of one input; an image's is channels, height, width
    outputs: int  # classes, target columns, or different tokens
    task: Task
    has_test: bool  # judged without the files, this means that it may have a test set
    vocabulary: int = 0  # if the inputs are a pretrained tokenizer's tokens, how many it has
    # If a table's last inputs are indexes into embeddings, how many rows each embedding has.
    embeddings: tuple[int, ...] = ()

    @property
    def takes_tokens(self) -> bool:
        return self.task == "language" or self.vocabulary > 0


@dataclass(frozen=True)
class Known:
    info: DatasetInfo
    train_size: int  # before the validation split is taken from it


DATASETS = {
    "digits": Known(DatasetInfo((1, 8, 8), 10, "classification", has_test=False), 1797),
    "MNIST": Known(DatasetInfo((1, 28, 28), 10, "classification", has_test=True), 60_000),
    "FashionMNIST": Known(DatasetInfo((1, 28, 28), 10, "classification", has_test=True), 60_000),
    "CIFAR10": Known(DatasetInfo((3, 32, 32), 10, "classification", has_test=True), 50_000),
    "CIFAR100": Known(DatasetInfo((3, 32, 32), 100, "classification", has_test=True), 50_000),
}

TORCHVISION_PREFIX = "torchvision."
# These need no prefix. Listing them lets a misspelt name be caught without torchvision.
_TORCHVISION = (
    *("Caltech101", "Caltech256", "Country211", "DTD", "EMNIST", "EuroSAT", "FakeData", "FER2013"),
    *("FGVCAircraft", "Flowers102", "Food101", "GTSRB", "ImageNet", "Imagenette", "INaturalist"),
    *("KMNIST", "LFWPeople", "LSUN", "Omniglot", "OxfordIIITPet", "PCAM", "Places365", "QMNIST"),
    *("RenderedSST2", "SEMEION", "StanfordCars", "STL10", "SUN397", "SVHN", "USPS"),
)

_TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".parquet", ".pq")
# The fields that only some kinds of data have a use for.
_USED_BY = {
    "target": "tables and NPZ files",
    "features": "tables and NPZ files",
    "categorical": "tables",
    "decimal": "tables",
    "date_order": "tables",
    "missing": "tables",
    "embed": "tables",
    "group": "tables",
    "time": "tables",
    "resize": "image folders, torchvision's datasets and loaders",
    "args": "loaders and torchvision's datasets",
    "text": "a table of texts",
    "unlabelled": "a table of texts, which data.text selects",
    "tokens": "a text file",
    "sequence_length": "text, which data.tokens or data.text selects",
    "vocabulary": "text, which data.tokens selects",
}
TABLE_FIELDS = tuple(field for field, users in _USED_BY.items() if users.startswith("tables"))


def check_data(data: Data) -> DatasetInfo | None:
    """What `data` holds, or None if only its files can tell. Raises SpecError."""
    for field, names in (("target", data.targets), ("features", data.features or [])):
        if twice := [name for name in set(names) if names.count(name) > 1]:
            raise SpecError(f"spec.data.{field}", f"names {show(min(twice))} twice")
    if both := [name for name in data.features or [] if name in data.targets]:
        raise SpecError("spec.data.features", f"{show(both[0])} is the target, so it is no feature")
    if data.task == "classification" and len(data.targets) > 1:
        raise SpecError("spec.data.target", "must be a single column for classification")
    if data.task == "classification" and data.outputs == 1:
        raise SpecError("spec.data.outputs", "counts the classes, so it must be at least 2")

    if data.task and (data.task == "language") != bool(data.tokens):
        raise SpecError("spec.data.task", "is language if, and only if, data.tokens is set")
    _check_split(data)
    table = False
    if data.name in DATASETS:
        return _check_known(data, DATASETS[data.name])
    if (name := torchvision_class(data)) and name.startswith("CIFAR"):
        raise SpecError("spec.data.name", f'torchvision would unpickle it; write "{name}"')
    if data.loader or name:
        refuse_unused(data, data.title, uses=("args", "resize"))
        if data.name and data.test:
            raise SpecError("spec.data.test", "has no effect: torchvision gives the test set")
    elif data.name:
        hint = did_you_mean(data.name, [*DATASETS, *_TORCHVISION])
        if not hint.endswith("?"):
            hint = f"; expected one of {', '.join(DATASETS)} or {TORCHVISION_PREFIX}NAME."
        cause = f'unknown dataset "{data.name}"{hint} Your own files go in path or url'
        raise SpecError("spec.data.name", cause)
    elif data.text:
        _check_texts(data)
        return None
    elif data.tokens:
        refuse_unused(data, "a text", uses=("tokens", "sequence_length", "vocabulary"))
    elif table := is_table(data.title):
        refuse_unused(data, "a table", uses=TABLE_FIELDS)
        if not data.target:
            hint = ". For a text, set data.tokens" * (".txt" in data.title.lower())
            cause = f"is required for a table: name what to predict{hint}"
            raise SpecError("spec.data.target", cause)
    else:
        refuse_unused(data, data.title, uses=(*TABLE_FIELDS, "resize"))

    if data.shape and data.outputs and data.task:
        has_test = bool(data.test) or not (table or data.tokens)
        return DatasetInfo(tuple(data.shape), data.outputs, data.task, has_test)
    return None


def _check_split(data: Data) -> None:
    if data.folds and data.validation != Data.model_fields["validation"].default:
        raise SpecError(
            "spec.data.validation", "has no effect: data.folds decides what is held out"
        )
    if data.time and data.stratify:
        cause = "does not go with data.time, which holds out the latest rows whatever their class"
        raise SpecError("spec.data.stratify", cause)
    for field, column in ("group", data.group), ("time", data.time):
        if column and column.casefold() in map(str.casefold, data.targets):
            cause = f"{show(column)} is the target, so it cannot split the rows"
            raise SpecError(f"spec.data.{field}", cause)
    if task := "language" if data.tokens else data.task:
        _check_class_fields(data, task)


def _check_class_fields(data: Data, task: Task) -> None:
    for field, is_set in ("stratify", data.stratify), ("positive", data.positive is not None):
        if is_set and task != "classification":
            raise SpecError(f"spec.data.{field}", f"is for classification, and the task is {task}")


def _check_texts(data: Data) -> None:
    uses = "text", "target", "unlabelled", "sequence_length", "missing", "group", "time"
    refuse_unused(data, "a table of texts", (*uses, *["date_order"] * bool(data.time)))
    if len(data.targets) != 1 or data.targets == [data.text]:
        raise SpecError("spec.data.target", "must name the one column that labels the texts")
    if data.task == "regression":
        raise SpecError("spec.data.task", "must be classification for a table of texts")


def _check_known(data: Data, known: Known) -> DatasetInfo:
    refuse_unused(data, data.title)
    check_stated(data, known.info)
    validation_size(data, known.train_size)
    return replace(known.info, has_test=known.info.has_test or bool(data.test))


def is_downloaded(data: Data) -> bool:
    """Whether it is a known dataset whose files come from a public mirror."""
    return data.name in DATASETS and data.name != "digits" and not data.location


def torchvision_class(data: Data) -> str | None:
    """The name in `torchvision.datasets` that `data` stands for, if it does."""
    if data.name and (data.name in _TORCHVISION or data.name.startswith(TORCHVISION_PREFIX)):
        return data.name.removeprefix(TORCHVISION_PREFIX)
    return None


def kind_of(data: Data) -> DataKind:
    if data.tokens:
        return "text"
    return "table" if not (data.name or data.loader) and is_table(data.title) else "other"


def is_table(location: str) -> bool:
    return location.lower().removesuffix(".gz").endswith(_TABLE_SUFFIXES)


def refuse_unused(data: Data, kind: str, uses: Iterable[str] = ()) -> None:
    for field, users in _USED_BY.items():
        if field not in uses and getattr(data, field) is not None:
            cause = f"has no effect on {kind}; it is for {users}"
            raise SpecError(f"spec.data.{to_camel(field)}", cause)


def check_stated(data: Data, info: DatasetInfo) -> None:
    """Raises SpecError if `data` says otherwise than `info`."""
    if info.embeddings and data.shape:  # the engine would size the networks without them
        raise SpecError("spec.data.shape", f"must be left out, as {data.title} has embeddings")
    found = {"task": info.task, "shape": list(info.shape), "outputs": info.outputs}
    for field, value in found.items():
        if getattr(data, field) not in (None, value):
            right = ", ".join(f"{name}: {value}" for name, value in found.items())
            cause = f"is {getattr(data, field)}, but {data.title} has {right}"
            raise SpecError(f"spec.data.{field}", cause)
    _check_class_fields(data, info.task)
    if data.positive is not None and info.outputs != 2:
        cause = f"is for two classes, and {data.title} has {info.outputs}, which all count alike"
        raise SpecError("spec.data.positive", cause)


def validation_size(data: Data, samples: int) -> int:
    """How many of `samples` are held out."""
    asked = data.validation
    size = max(1, round(asked * samples)) if asked < 1 else int(asked)
    # Two, because batch normalisation cannot train on one.
    if samples - size < 2:
        cause = f"{asked} leaves too few of the {samples} samples to train on"
        raise SpecError("spec.data.validation", cause)
    return size
