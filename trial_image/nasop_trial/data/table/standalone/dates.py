"""Dates, as programs and spreadsheets write them, and the features that they become."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from .cells import Cells, is_missing
from .sheet import Sheet

DAY_FIRST, MONTH_FIRST = "dayFirst", "monthFirst"

_DAY = 86_400
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_NAME = f"(?P<name>{'|'.join(_MONTHS)})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\\.?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_TIME = (
    r"(?:(?:t|,? )(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))?"
    r" ?(?P<half>[ap]m)? ?(?:z|utc|(?P<sign>[-+])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?)?"
)
# `first` and `next` are the day and the month, in either order.
_FORMS = [
    f"^{date}{_TIME}$"
    for date in (
        r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
        r"(?P<year>\d{4})-(?P<month>\d\d)",
        r"(?P<day>\d\d?)\. ?(?P<month>\d\d?)\. ?(?P<year>\d{4})",
        r"(?P<day>\d\d)\.(?P<month>\d\d)\.(?P<year>\d\d)",
        rf"(?P<first>\d\d?)/(?P<next>\d\d?)/{_YEAR}",
        r"(?P<first>\d\d?)-(?P<next>\d\d?)-(?P<year>\d{4})",
        rf"(?P<day>\d\d?)\.?[- ]{_NAME}[- ]{_YEAR}",
        rf"{_NAME} (?P<day>\d\d?),? (?P<year>\d{{4}})",
    )
]
_WORDS = {"name": ["", *_MONTHS], "half": ["", "am", "pm"], "sign": ["", "+", "-"]}
_FIELDS = ("year", "month", "day", "first", "next", "hour", "minute", "second", "hours", "minutes")

Fields = dict[str, NDArray[np.float64]]


def holds_dates(cells: Cells) -> bool:
    """True if most of its values are dates, so that `read_dates` can name the others."""
    filled = [cell for cell in cells.distinct[:1000].to_pylist() if not is_missing(cell)]
    years = _fields(pa.array(filled, pa.string()))["year"]
    return 2 * int(np.count_nonzero(~np.isnan(years))) > len(filled)


def proven_order(cells: Cells) -> str | None:
    """Whether the day or the month comes first, if a date such as 13/01/2024 shows it."""
    distinct = cells.distinct
    fields = _fields(distinct.filter(pc.match_substring_regex(distinct, r"^\d\d?[-/]\d")))
    day_first, month_first = (np.count_nonzero(fields[key] > 12) for key in ("first", "next"))
    if not day_first + month_first:
        return None
    return DAY_FIRST if day_first >= month_first else MONTH_FIRST


def read_dates(sheet: Sheet, column: int, order: str | None) -> NDArray[np.float64]:
    """Seconds since 1970, in UTC where a cell has an offset. A missing date is NaN."""
    cells = sheet.columns[column]
    fields, order = _fields(cells.distinct), order or proven_order(cells)

    def refuse(wrong: NDArray[np.bool_], cause: str) -> None:
        for cell in cells.distinct.filter(wrong).to_pylist():
            if not is_missing(cell):
                raise sheet.fault(column, cell, cause)

    refuse(is_none := np.isnan(fields["year"]), "is not a date; write it like 2024-01-31")
    first, following = fields["first"], fields["next"]
    if not order:
        advice = f"write it like 2024-01-31, or set spec.data.dateOrder to {DAY_FIRST} or"
        refuse(
            abs(first - following) > 0, f"may start with the day or month; {advice} {MONTH_FIRST}"
        )
    day, month = (following, first) if order == MONTH_FIRST else (first, following)
    fields["day"] = np.nan_to_num(np.fmax(fields["day"], day), nan=1)
    fields["month"] = np.fmax(np.fmax(fields["month"], month), fields["name"])
    seconds, is_valid = _seconds({key: np.nan_to_num(values) for key, values in fields.items()})
    part = "month" if order == MONTH_FIRST else "day"
    refuse(~is_valid & (first >= 0), f"is no date if the {part} comes first, as in other dates")
    refuse(~is_valid, "is a date or a time that does not exist")
    return np.where(is_none, np.nan, seconds)[cells.codes]


def has_time(seconds: NDArray[np.float64]) -> bool:
    return bool((seconds % _DAY > 0).any())


def count_features(with_time: bool) -> int:
    return 8 if with_time else 6


def date_features(seconds: NDArray[np.float64], with_time: bool) -> NDArray[np.float32]:
    """Days since 1970, the day of the month, and a sine and a cosine for year, week and day."""
    days = np.nan_to_num(seconds) / _DAY
    dates = np.floor(days).astype("datetime64[D]")

    def day_in(unit: str) -> NDArray[np.float64]:
        return np.asarray((dates - dates.astype(f"datetime64[{unit}]")).astype(np.float64))

    turns = [day_in("Y") / 366, (np.floor(days) + 3) % 7 / 7, *([days % 1] if with_time else [])]
    waves = [wave(2 * np.pi * turn) for turn in turns for wave in (np.sin, np.cos)]
    # Rounded, as the last digit of a sine differs between machines, and the digest must not.
    features = np.column_stack([days, day_in("M") + 1, *np.round(waves, 5)]).astype(np.float32)
    features[np.isnan(seconds)] = np.nan
    return features + np.float32(0)


def _fields(texts: pa.Array) -> Fields:
    """NaN where a text lacks the field. A word is its place in `_WORDS`."""
    fields = {key: np.full(len(texts), np.nan) for key in (*_FIELDS, *_WORDS)}
    texts = pc.ascii_lower(texts)
    for form in _FORMS:
        left = np.flatnonzero(np.isnan(fields["year"]))
        found = pc.extract_regex(texts.take(left), form)
        at, found = left[np.asarray(found.is_valid())], found.drop_null()
        for key, text in zip((field.name for field in found.type), found.flatten(), strict=True):
            fields[key][at] = _values(key, text)
    return fields


def _values(key: str, text: pa.Array) -> NDArray[Any]:
    if key in _WORDS:
        return np.asarray(pc.index_in(text, pa.array(_WORDS[key])))
    numbers = np.asarray(pc.if_else(pc.equal(text, ""), None, text).cast(pa.float64()))
    if key == "year":  # two digits are read as POSIX has it
        century = np.where(numbers < 69, 2000, 1900)
        numbers = numbers + np.where(np.asarray(pc.binary_length(text)) == 2, century, 0)
    return numbers


def _seconds(fields: Fields) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    month, day, hour, half = (fields[key] for key in ("month", "day", "hour", "half"))
    months = ((fields["year"] - 1970) * 12 + month - 1).astype("datetime64[M]")
    start, end = (each.astype("datetime64[D]").astype(np.int64) for each in (months, months + 1))
    is_valid = (month >= 1) & (month <= 12) & (day >= 1) & (day <= end - start)
    is_valid &= (hour <= np.where(half, 12, 24)) & (fields["minute"] < 60) & (fields["second"] < 61)
    hour = np.where(half, hour % 12 + 12 * (half - 1), hour)
    offset = np.where(fields["sign"] == 2, -1, 1) * (60 * fields["hours"] + fields["minutes"])
    minutes = 60 * hour + fields["minute"] - offset
    return (start + day - 1) * _DAY + 60 * minutes + fields["second"], is_valid
