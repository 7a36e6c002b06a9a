"""A training file and its test file, as a dataset's source."""

from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nasop.api.data import Data
from nasop_trial.data.places import Place
from nasop_trial.data.source import Part, Preprocessor, Source, Tick
from nasop_trial.data.table.columns import (
    describe_features,
    refuse_numbers_as_header,
    without_index,
)
from nasop_trial.data.table.kinds import OR_LEAVE_OUT, check_categories
from nasop_trial.data.table.labels import has_numeric_targets, open_table, part_of, with_targets
from nasop_trial.data.table.opening import as_invalid
from nasop_trial.data.table.split_column import split_keys
from nasop_trial.data.table.standalone.encoding import numbers_of, refuse_summary
from nasop_trial.data.table.standalone.features import (
    compact,
    expand,
    refuse_missing,
    remarks,
    spans,
)
from nasop_trial.data.table.standalone.numbers import COMMA, POINT
from nasop_trial.data.table.standalone.sheet import Sheet
from nasop_trial.data.table.standalone.threads import by_rows, in_threads
from nasop_trial.errors import Invalid

_MARKS = {"point": POINT, "comma": COMMA, None: None}


class _Expansion(Preprocessor):
    def __init__(self, features: list[dict[str, Any]], imputes: bool) -> None:
        self._features, self._imputes = features, imputes
        self.names = {"features": features}
        self.embeddings = tuple(len(f["categories"]) + 1 for f in features if f.get("embedded"))

    def fitted(self, inputs: NDArray[Any], rows: NDArray[Any]) -> Preprocessor:
        if not self._imputes:
            return self
        numeric = [span for feature, span in spans(self._features) if "categories" not in feature]
        columns = [at for span in numeric for at in range(span.start, span.stop)]
        medians = iter(_medians(inputs, rows, columns))
        features = []
        for feature, span in spans(self._features):
            if "categories" not in feature:
                fills = list(islice(medians, span.stop - span.start))
                feature = {**feature, "fill": fills if "date" in feature else fills[0]}
            features.append(dict(feature))
        return _Expansion(features, self._imputes)

    def apply(self, inputs: NDArray[Any]) -> NDArray[Any]:
        return expand(self._features, inputs)


def _medians(inputs: NDArray[Any], rows: NDArray[Any], columns: list[int]) -> list[float]:
    is_trained = np.zeros(len(inputs), bool)
    is_trained[rows] = True
    values = np.empty((len(columns), len(inputs)), np.float32)

    def fill(part: slice) -> None:
        values[:, part] = np.where(is_trained[part], inputs[part].T[columns], np.nan)

    by_rows(fill, len(inputs))
    return in_threads(_median, list(values))


def _median(known: NDArray[np.float32]) -> float:
    known.sort()  # NaN goes last
    count = int(np.searchsorted(known, np.float32("nan")))
    return (float(known[(count - 1) // 2]) + float(known[count // 2])) / 2 if count else 0.0


@as_invalid()
def read_table(file: Place, test: Place | None, data: Data, tick: Tick) -> Source:
    """The training file alone decides what each column holds."""
    warnings: list[str] = []
    sheet = open_table(file, data)
    tick()
    sheet.refuse_summary({})
    refuse_numbers_as_header(sheet)
    are_numbers = has_numeric_targets(sheet, data)
    sheet = with_targets(without_index(sheet), data, are_numbers, warnings.append)
    targets = [sheet.find(name) for name in data.targets]
    if not are_numbers and targets[0] not in map(sheet.find, data.categorical or []):
        are_labels = data.task == "classification"
        check_categories(sheet, targets[0], is_target=True, are_labels=are_labels)
    decimal = {"stated": _MARKS[data.decimal], "seen": None, "delimiter": sheet.delimiter}
    names: dict[str, Any] = {
        "features": describe_features(sheet, targets, data, warnings.append),
        "targets": [sheet.header[column] for column in targets],
        "decimal": decimal,
    }
    tick()

    def read_part(sheet: Sheet) -> tuple[Part, str | None]:
        features, targets = names["features"], [sheet.find(name) for name in names["targets"]]
        numbers, mark = numbers_of(sheet, names, targets if are_numbers else [])
        values = compact(sheet, features, numbers)
        for feature in (f for f in features if data.missing == "refuse" and "categories" not in f):
            advice = f"fill it in, delete the row, {OR_LEAVE_OUT}"
            refuse_missing(sheet, sheet.find(feature["name"]), advice)
        warnings.extend(remarks(sheet, features))
        return part_of(sheet, values, targets, numbers), mark

    @as_invalid()
    def read_test() -> Part:
        assert test
        if not test.is_file:
            raise Invalid(f"spec.data.test: {test} is a folder; name a table like {file}")
        other = open_table(test, data)
        for name in (*(feature["name"] for feature in names["features"]), *names["targets"]):
            other.find(name, "spec.data.test")
        refuse_summary(other, names)
        return read_part(with_targets(other, data, are_numbers, warnings.append))[0]

    train, decimal["seen"] = read_part(sheet)
    keys = split_keys(sheet, data, _MARKS[data.decimal])
    del sheet
    pa.default_memory_pool().release_unused()  # before the far larger inputs are made
    return Source(
        train,
        read_test if test else None,
        names=names,
        preprocessor=_Expansion(names["features"], data.missing != "refuse"),
        warnings=warnings,
        split_keys=keys,
    )
