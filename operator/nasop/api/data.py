"""The `data` of a NASExperiment."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, PlainValidator, WithJsonSchema

from nasop.api.checks import CheckedModel, Matches, Rule
from nasop.api.errors import show
from nasop.api.fields import Identifier, Location, Seed
from nasop.api.units import number_schema, unquote_number

Task = Literal["classification", "regression", "language"]


def _fraction_or_count(value: Any) -> int | float:
    number = unquote_number(value)
    if not isinstance(number, bool) and isinstance(number, int | float):
        if 0 < number < 1:
            return number
        if number >= 1 and number % 1 == 0:
            return int(number)
    raise ValueError(f"must be a fraction between 0 and 1 or a whole count, not {show(value)}")


def _name_or_names(value: Any) -> str | list[str]:
    names = value if isinstance(value, list) else [value]
    if not names or not all(isinstance(name, str) and name for name in names):
        raise ValueError("must be a name or a list of names; put a number in quotes")
    return names if isinstance(value, list) else names[0]


def _label(value: Any) -> str | int:
    if not isinstance(value, str | int):
        raise ValueError("must be a label as the data spells it; put it in quotes")
    return value


Label = Annotated[
    str | int,
    PlainValidator(_label),
    WithJsonSchema({"type": ["string", "integer", "boolean"], "title": "label"}),
]
Share = Annotated[
    int | float, PlainValidator(_fraction_or_count), number_schema(exclusiveMinimum=0)
]
Names = Annotated[
    str | list[str],
    PlainValidator(_name_or_names),
    WithJsonSchema({"type": ["string", "array"], "title": "text or list"}),
]
Size = Annotated[int, Field(ge=1, le=10**9)]
DataPath = Annotated[
    Location,
    Matches("[A-Za-z0-9]+://.*", "must be a file or a folder; s3:// goes in url", wanted=False),
]
DataUrl = Annotated[
    Location,
    Matches(
        "s3://[A-Za-z0-9][-A-Za-z0-9._]*(/.*)?|[^:]+|[^:]*/.*",
        "must be s3://bucket/key or a path",
    ),
]
ImportPath = Annotated[
    Location,
    Matches(
        "[A-Za-z_][A-Za-z0-9_.]*:[A-Za-z_][A-Za-z0-9_.]*",
        "must be written package.module:function",
    ),
]


def _not_both(field: str, other: str) -> Rule:
    return Rule(
        field,
        f"cannot be given together with {other}",
        lambda data: getattr(data, field) is None or getattr(data, other) is None,
        f"!has(self.{field}) || !has(self.{other})",
    )


class Data(CheckedModel):
    name: Identifier | None = None
    """A known dataset: `digits`, `MNIST`, `FashionMNIST`, `CIFAR10`, `CIFAR100`, or one of
    torchvision's."""
    url: DataUrl | None = None
    """The dataset's file or folder in S3, as `s3://bucket/key`."""
    path: DataPath | None = None
    """The dataset's file or folder, on this machine or on a volume of the pod."""
    loader: ImportPath | None = None
    """Your own function that returns the data, as `package.module:function`."""
    args: dict[str, Any] | None = None
    """Keyword arguments for the loader, or for torchvision's class."""
    test: DataUrl | None = None
    """The test set's file or folder, as a path or `s3://bucket/key`. It never steers the search."""
    target: Names | None = None
    """The column to predict, or for regression a list of them. In an NPZ file, the array."""
    features: Annotated[list[Location], Field(min_length=1, max_length=4096)] | None = None
    """The columns to predict from. The default is all others. In an NPZ file, the array."""
    text: Location | None = None
    """For `model.pretrained`: the table's column of texts."""
    unlabelled: DataUrl | None = None
    """More texts, on which `elastic` distils: a table with that column, or a .txt file with one a
    line."""
    categorical: Annotated[list[Location], Field(max_length=4096)] | None = None
    """Columns to read as categories although they hold numbers, or many different texts."""
    decimal: Literal["point", "comma"] | None = None
    """A table's decimal mark, for when its numbers leave that open."""
    date_order: Literal["dayFirst", "monthFirst"] | None = None
    """How to read a date such as `01/02/2024`, for when a table's other dates leave that open."""
    missing: Literal["impute", "refuse"] | None = None
    """With `impute`, the default, a table's missing numbers and dates are filled in, and rows
    without a target are left out. With `refuse`, either is an error."""
    embed: Annotated[list[Location], Field(max_length=4096)] | None = None
    """The columns of categories that get an embedding in place of one-hot inputs. By default,
    very large ones do."""
    resize: Annotated[list[Size], Field(min_length=2, max_length=2)] | None = None
    """The height and width to which the pictures of an image folder, torchvision or a loader are
    scaled."""
    tokens: Literal["words", "characters"] | None = None
    """With this, the file is a text, and the task is to predict each next token."""
    sequence_length: Annotated[int, Field(ge=1, le=100_000)] | None = None
    """How many tokens of a text make a sample. The default is 35. For `model.pretrained`, longer
    texts are cut to this, and latency is that of so many tokens. The default is then 128."""
    vocabulary: Annotated[int, Field(ge=2, le=10**7)] | None = None
    """The most different tokens of a text. Rarer ones become `<unk>`. The default is 10,000."""
    task: Task | None = None
    """The default follows from the targets, where they leave no doubt."""
    shape: Annotated[list[Size], Field(min_length=1, max_length=8)] | None = None
    """One input's shape, channels first. With `outputs` and `task`, it lets networks be checked
    without the files."""
    outputs: Size | None = None
    """The number of classes, of target columns, or of different tokens."""
    validation: Share = 0.1
    """How much of the training set is held out: a fraction below 1, or a count."""
    seed: Seed = 0
    """Decides the split, which all trials share."""
    stratify: bool | None = None
    """Each class has the same share of the validation set as of the training set."""
    group: Location | None = None
    """A table's column, such as a patient's ID. Rows with the same value stay on one side of the
    split."""
    time: Location | None = None
    """A table's column of dates or numbers. The latest rows are held out."""
    folds: Annotated[int, Field(ge=2, le=20)] | None = None
    """For k-fold validation, in place of `validation`. Each config runs as one trial for each
    fold, and scores their mean."""
    positive: Label | None = None
    """Of two classes, the one that F1 and average precision are about. The default is `1`, `true`
    or `yes`, or else the rarer."""

    rules: ClassVar = (
        Rule(
            "",
            "needs name, url, path or loader",
            lambda data: data.name or data.url or data.path or data.loader,
            "has(self.name) || has(self.url) || has(self.path) || has(self.loader)",
        ),
        _not_both("path", "url"),
        _not_both("loader", "name"),
        _not_both("time", "group"),
    )

    @property
    def location(self) -> str | None:
        return self.url or self.path

    @property
    def targets(self) -> list[str]:
        return [self.target] if isinstance(self.target, str) else self.target or []

    def fold_of(self, repeat: int) -> int:
        """That of the trial with this place among its config's."""
        return repeat % (self.folds or 1)

    @property
    def title(self) -> str:
        """What messages call the dataset."""
        return self.name or self.loader or self.location or ""
