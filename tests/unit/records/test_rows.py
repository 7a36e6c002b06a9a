import csv
import io
import itertools
import math

import pytest

from nasop.engine.runtime import OutputParser
from nasop.protocol import MAX_HISTOGRAMS, Histogram
from nasop.records import Row
from nasop.records.files import write_rows
from nasop.records.rows import MAX_HISTOGRAM_ROWS, MAX_ROWS, joined
from nasop.records.spreadsheet import to_csv
from nasop.store.memory import MemoryStore


def rows(first, last, **fields):
    return [Row(n, n, 1, 0.0, {"loss": 1 / n}, **fields) for n in range(first, last + 1)]


def test_filing_again_or_from_an_outdated_engine_loses_nothing():
    once, again = MemoryStore(), MemoryStore()
    write_rows(once, rows(1, 6))
    for first, last in (1, 3), (4, 6), (4, 6), (1, 3):
        write_rows(again, rows(first, last))
    assert again.objects == once.objects


def test_an_endless_curve_stays_bounded_and_even():
    kept, histograms = [], {"w": Histogram.of([1, 2])}
    for first in range(1, 40_000, 2000):
        kept = joined(kept, rows(first, first + 1999, histograms=histograms))
    steps = [row.step for row in kept]
    assert MAX_ROWS / 2 <= len(steps) <= MAX_ROWS
    assert (steps[0], steps[-1]) == (1, 40_000)
    assert max(b - a for a, b in itertools.pairwise(steps)) <= 16
    assert 0 < sum(bool(row.histograms) for row in kept) <= MAX_HISTOGRAM_ROWS


def test_a_metric_named_as_a_column_keeps_its_values():
    write_rows(store := MemoryStore(), [Row(1, 1, 1, 0.0, {"step": 500, "a,b": None})])
    [row] = csv.DictReader(io.StringIO(store.get("metrics.csv").decode()))
    assert row == {"step": "1", "attempt": "1", "time": "0.0", "metrics/step": "500", "a,b": ""}


@pytest.mark.parametrize("text", ["=1+1", "+a", "-a", "@a", "\t=a", "  =a"])
def test_text_never_becomes_a_formula_and_numbers_stay_numbers(text):
    table = to_csv([text, "n"], [{text: text, "n": -1.5}])
    assert list(csv.reader(io.StringIO(table))) == [[f"'{text}", "n"], [f"'{text}", "-1.5"]]


def test_a_list_in_a_json_line_is_a_tensor_of_that_step_or_the_next():
    parser = OutputParser("loss")
    assert parser.parse(1, b'{"net": {"w": [[1, 2], [3, NaN]]}, "names": ["a"], "no": []}') is None
    found = parser.parse(2, b'{"loss": 1, "same": [5, 5]}').histograms
    assert {name: (h.low, h.high, h.total, sum(h.counts)) for name, h in found.items()} == {
        "net/w": (1, 3, 6, 3),
        "same": (5, 5, 10, 2),
    }
    assert parser.parse(3, b'{"loss": 1}').histograms == {}


def test_no_tensor_gives_a_report_that_the_engine_refuses():
    parser = OutputParser("loss")
    for number in range(100):
        parser.parse(number + 1, b'{"t%d": [1e308, -1e308, 5e-324, 0, 1e149]}' % number)
    found = parser.parse(101, b"loss=1").histograms
    assert len(found) == MAX_HISTOGRAMS
    assert all(each.is_sound and math.isfinite(each.squares) for each in found.values())
