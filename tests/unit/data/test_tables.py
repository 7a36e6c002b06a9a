import codecs
import csv
import gzip
import io
import json
import unicodedata

import numpy as np
import pytest

from nasop.api.datasets import DatasetInfo
from nasop.api.errors import SpecError
from nasop_trial.data import load_dataset, load_test
from nasop_trial.data.table.standalone.numbers import parse
from nasop_trial.errors import Invalid
from tests.unit.data.files import in_file_order

HEADER = ["area", "city", "price"]
ROWS = [(1200.5 - 200 * n, ("Köln", "New York")[n % 2], 900 + 250_000 * n) for n in range(6)]


def table(delimiter=",", number=str, header=HEADER, **options):
    text = io.StringIO()
    rows = [[number(area), city, number(price)] for area, city, price in ROWS]
    csv.writer(text, delimiter=delimiter, lineterminator="\n", **options).writerows([header, *rows])
    return text.getvalue()


def german(number):
    return f"{number:,}".translate(str.maketrans(",.", ".,"))


CLEAN = table()
LINES = CLEAN.splitlines(keepends=True)


def test_numbers_are_kept_and_categories_are_one_hot(saved):
    dataset = load_dataset(saved(CLEAN))
    inputs, targets = in_file_order(dataset)
    assert dataset.info == DatasetInfo((3,), 1, "regression", has_test=False)
    assert inputs[:2].tolist() == [[1200.5, 1, 0], [1000.5, 0, 1]]
    assert targets.tolist() == [[price] for *_, price in ROWS]
    assert json.loads(json.dumps(dataset.names)) == {
        "features": [
            {"name": "area", "fill": np.median(dataset.train.inputs[:, 0])},
            {"name": "city", "categories": ["Köln", "New York"]},
        ],
        "targets": ["price"],
        "decimal": {"stated": None, "seen": ".", "delimiter": ","},
    }


def test_text_labels_are_classes(saved):
    dataset = load_dataset(saved(CLEAN, target="city", features=["price", "area"]))
    inputs, targets = in_file_order(dataset)
    assert dataset.names["classes"] == ["Köln", "New York"]
    assert (inputs[0].tolist(), targets.tolist()) == ([900, 1200.5], [0, 1] * 3)


def test_several_columns_can_be_predicted(saved):
    dataset = load_dataset(saved(CLEAN, target=["price", "area"]))
    assert in_file_order(dataset)[1][0].tolist() == [900, 1200.5]


SAME = {
    "bom": codecs.BOM_UTF8 + CLEAN.encode(),
    "unicode text": table("\t").replace("\n", "\r\n").encode("utf-16"),
    "utf-32": CLEAN.encode("utf-32"),
    "windows-1252": CLEAN.encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "decomposed": CLEAN.replace("Köln", unicodedata.normalize("NFD", "Köln"), 1),
    "gzip": gzip.compress(CLEAN.encode()),
    "german": table(";", german),
    "decimal commas in quotes": table(",", german),
    "thousands": table(",", "{:,}".format),
    "french": table(";", lambda n: german(n).replace(".", "\u202f")),
    "swiss": table(";", lambda n: f"{n:,}".replace(",", "\u2019")),
    "currency": table(",", "${:,.2f}".format),
    "scientific": table(";", lambda n: f"{n:.8E}".replace(".", ",")),
    "sep line": "sep=|\n" + table("|"),
    "all quoted": table(quoting=csv.QUOTE_ALL),
    "padded": CLEAN.replace(",", " , "),
    "capitals": table(header=["Area", "City", "PRICE"]),
    "title": '"Houses" by area, price and city\n\n' + CLEAN,
    "title that names the target": "Target:;price;\nprice;;\n;;\n" + table(";"),
    "blank rows": CLEAN.replace("\n", "\n,,\n\n"),
    "empty columns": "".join(f",{line.strip()},,\n" for line in LINES),
    "line breaks": CLEAN.replace("area", '"area\n(m²)"').replace("New York", '"New\r\nYork"', 1),
    "index": "".join(f"{n - 1 if n else ''},{line}" for n, line in enumerate(LINES)),
    "quotes after spaces": table(quoting=csv.QUOTE_ALL).replace(",", ", "),
    "rows of several widths": "".join(
        f"{line.strip()}{',' * (n % 3)}\n" for n, line in enumerate(LINES)
    ),
    "sep line beyond ASCII": "sep=§\n" + table("§"),
    "joined files": "".join([*LINES[:3], LINES[0], *LINES[3:]]),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_a_spreadsheets_file_is_the_same_as_a_clean_one(saved, content):
    clean, other = load_dataset(saved(CLEAN)), load_dataset(saved(content))
    assert (other.digest, other.info) == (clean.digest, clean.info)
    assert other.train.inputs.tolist() == clean.train.inputs.tolist()
    assert other.names["features"][1]["categories"] == ["Köln", "New York"]


def with_area(cell):
    return CLEAN.replace("800.5", cell)


REFUSED = [
    (with_area("8OO.5"), 'row 4, column "area": "8OO.5" is not a number'),
    (with_area(""), 'row 4, column "area": the cell is empty'),
    (with_area("NaN"), 'row 4, column "area": "NaN" stands for a missing number'),
    (with_area("1e39"), "row 4, .* too large"),
    (with_area('"800,5"'), 'row 4, .* another decimal mark than "1200.5" in row 2'),
    (with_area('"1,234"'), 'row 4, .* "1,234" may be 1.234 or 1234'),
    ('a,price\n1,"1,234"\n2,70\n3,80\n', 'row 2, .* "1,234" may be 1.234 or 1234'),
    ("a;price\n1;1.125\n2,5;2.250\n3;3.375\n", 'row 2, .* "1.125" may be 1.125 or 1125'),
    (with_area("80%"), "row 4, .* not in the same unit"),
    (with_area("800,5"), "row 4: it has 4 cells, but the header names 3"),
    (with_area('"800.5'), "row 4: a quotation mark"),
    ('"Two\nlines"\n\n' + with_area("x"), r"row 6 \(line 7\)"),
    (CLEAN.replace("New York", '"New\nYork"', 1) + '1,"a"b,2', r"row 8 \(line 9\): a quotation"),
    (CLEAN.replace("New York", '"New\nYork"', 1) + "\n \nx,Köln,2,", r"row 10 \(line 11\), column"),
    (b"PAR1\0", "is truncated or damaged"),
    (CLEAN + "5.5,Köln", "row 8: it has 2 cells"),
    (CLEAN + "4203,Total,3755400\n", 'row 8, column "city": "Total" marks a row that sums up'),
    (CLEAN + "5.5,köln,1\n", 'row 8, column "city": "köln" is "Köln" in other rows'),
    (CLEAN + "5.5,7,1\n", 'row 8, column "city": "7" is a number among text'),
    (CLEAN + "5.5,#REF!,1\n", "row 8, .* a formula's error"),
    (CLEAN.replace(".5,", ".5 m²,"), 'row 2, column "area": .* a date or a measure'),
    ("id,price\n" + "".join(f"h{n},{n}.5\n" for n in range(9)), 'column "id": .* names or IDs'),
    ("a,price\n" + "x,yes\ny,no\nx,\n" * 2, 'row 4, column "price": the cell is empty'),
    (CLEAN.replace("city", ""), "row 2, column 2: .* without a name"),
    (CLEAN.replace("city", "area"), 'columns 1 and 2 are both called "area"'),
    ("Houses\n" + table(";").replace("price", "prize"), 'no column "price"; did you mean "prize"'),
    ("".join(LINES[1:]), "needs a header row"),
    (CLEAN.replace(",", " "), "has one column"),
    (LINES[0], "no rows below its header"),
    ("", "is empty"),
    (CLEAN.encode() + "1,Köln,1".encode("cp1252"), "line 8: unknown or mixed encoding"),
    (CLEAN.replace("Köln", "Москва").encode("cp1251"), "line 2: unknown or mixed encoding"),
    (codecs.BOM_UTF8 + CLEAN.encode("cp1252"), "line 2: unknown or mixed"),
    (CLEAN.encode("cp1252").replace(b"\xf6", b"\x81"), "line 2: unknown or"),
    (CLEAN.encode("utf-16")[:-1], "line 7: unknown or mixed encoding"),
    (CLEAN.replace("ö", "o").encode("utf-16-le"), "UTF-16 without its mark"),
    (b"PK\x03\x04", "is a workbook"),
]


@pytest.mark.parametrize(("content", "words"), REFUSED, ids=[words for _, words in REFUSED])
def test_what_could_be_misread_is_refused_with_its_place_and_cause(saved, content, words):
    with pytest.raises(Invalid, match=words) as caught:
        load_dataset(saved(content, missing="refuse"))
    assert "houses.csv" in str(caught.value)


@pytest.mark.parametrize("cell", ["1,234", "1.234"])
def test_a_mark_that_nothing_settles_has_to_be_stated(saved, cell):
    content = f"a;price\n1;{cell}\n2;70\n3;80\n4;95\n"
    with pytest.raises(Invalid, match=r"row 2, .* may be 1\.234 or 1234.*spec\.data\.decimal"):
        load_dataset(saved(content))
    for decimal, mark in (("point", "."), ("comma", ",")):
        targets = in_file_order(load_dataset(saved(content, decimal=decimal)))[1]
        assert targets[0, 0] == pytest.approx(1.234 if mark in cell else 1234)


def test_three_decimals_in_a_file_with_commas_are_decimals(saved):
    targets = in_file_order(load_dataset(saved("a,price\n1,1.125\n2,2.250\n3,3.375\n")))[1]
    assert targets.ravel().tolist() == [1.125, 2.25, 3.375]


@pytest.mark.parametrize(
    ("cell", "point", "comma"),
    [
        ("12.5%", 0.125, None),
        ("(1,200.50)", -1200.5, None),
        ("\u22123,5 €", None, -3.5),
        ("12,34,567", 1234567, None),
        ("0,125", None, 0.125),
        ("1 234", 1234, 1234),
        *((cell, None, None) for cell in ("1.2.3", "1,23,4", "12 34", "--1", "(1", ".", "1_0")),
    ],
)
def test_a_number_is_read_with_either_mark(cell, point, comma):
    assert (parse(cell, "."), parse(cell, ",")) == (point, comma)


def test_listed_columns_are_categories_and_others_can_be_left_out(saved):
    content = "name,doors,kind,price\nA,2,x,1.5\nB,5+,,2.5\nC,2,x,3.5\nD,4,x,4.5\n"
    dataset = load_dataset(saved(content, features=["doors", "kind"], categorical=["doors"]))
    assert in_file_order(dataset)[0][1].tolist() == [0, 0, 1, 1, 0]


def test_the_test_file_is_read_by_the_columns_of_the_training_file(saved):
    test = load_test(saved(CLEAN, test="price;note;city;area\n7;new;New York;1,5\n"))
    assert (test.inputs.tolist(), test.targets.tolist()) == ([[1.5, 0, 1]], [[7]])


@pytest.mark.parametrize(
    ("test", "target", "words"),
    [
        ("area,city,price\n1,Rome,2\n", "city", 'row 2, .* "Rome" is not one of the 2 classes'),
        ("area,city,price\nbig,Köln,2\n", "price", 'row 2, column "area": "big" is not a number'),
        ("city,price\nKöln,2\n", "price", 'has no column "area"'),
    ],
)
def test_a_test_file_that_does_not_fit_fails_before_the_search(saved, test, target, words):
    with pytest.raises(Invalid, match=rf"test\.csv.*{words}"):
        load_dataset(saved(CLEAN, test=test, target=target))


def test_a_stated_shape_must_count_the_one_hot_columns(saved):
    with pytest.raises(SpecError, match=r"shape: is \[2\], but .* shape: \[3\], outputs: 1"):
        load_dataset(saved(CLEAN, shape=[2]))


def test_a_file_of_many_blocks_keeps_its_order_and_its_rows_numbers(saved):
    count, note = 20_000, '"' + "x" * 60 + '\nx"'
    rows = [f"{n},{note},k{n % 3},{n}.5{',' * (n == 15_000)}\n" for n in range(count)]
    content, features = "".join(["a,note,kind,price\n", *rows]), ["a", "kind"]
    inputs, targets = in_file_order(load_dataset(saved(content, features=features)))
    assert (inputs == np.column_stack([np.arange(count), np.eye(3)[np.arange(count) % 3]])).all()
    assert (targets.ravel() == np.arange(count) + 0.5).all()
    with pytest.raises(Invalid, match=r'row 20002 \(line 40002\), column "a": "x" is not a number'):
        load_dataset(saved(content + "x,,k0,1\n", features=features))
