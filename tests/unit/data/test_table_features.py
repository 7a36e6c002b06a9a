"""Missing values, categories, dates and Parquet, from the training file to raw rows."""

import io
import json
import shutil
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta, timezone
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from nasop.api.data import Data
from nasop.api.errors import SpecError
from nasop_trial.data import TableError, encode_table, load_dataset, load_test
from nasop_trial.data.table import columns, standalone
from nasop_trial.errors import Invalid
from nasop_trial.shuffle import permutation
from tests.unit.data.files import in_file_order


def column(cells, name="a"):
    return f"{name},price\n" + "".join(f'"{cell}",{n}.5\n' for n, cell in enumerate(cells))


def recorded(dataset):
    return json.loads(json.dumps(dataset.names))


def test_a_missing_number_gets_the_median_of_the_training_rows_and_is_marked(saved):
    cells = np.empty(8, object)
    cells[permutation(8, "split", 0)] = [900, 800, "NA", "", 1, 2, 4, 50]  # three are held out
    data = saved(column(cells), test="a,price\n#DIV/0!,1\n7,2\n", validation=3)
    dataset = load_dataset(data)
    assert dataset.validation.inputs.tolist() == [[900, 0], [800, 0], [3, 1]]
    assert dataset.train.inputs[:2].tolist() == [[3, 1], [1, 0]]
    assert load_test(data).inputs.tolist() == [[3, 1], [7, 0]]
    assert encode_table(b"a,b\n?,x\n", recorded(dataset)).inputs.tolist() == [[3, 1]]
    told = "missing values are filled with the median of the training rows"
    assert dataset.warnings == [
        f'{data.path}: {told}: 2 in "a".',
        f'{data.test}: {told}: 1 in "a".',
    ]


def test_a_gap_that_only_the_test_set_has_adds_no_input(saved):
    data = saved(column([5] * 4), test="a,price\n,1\n")
    assert load_test(data).inputs.tolist() == [[5]]
    with pytest.raises(Invalid, match=r'test\.csv, row 2, column "a": the cell is empty'):
        load_dataset(data.model_copy(update={"missing": "refuse"}))


@pytest.mark.parametrize(("known", "gap"), [((1.5, 2.5), "NA"), (("no", "yes"), "")])
def test_rows_without_a_target_are_left_out_and_counted(saved, known, gap):
    rows = [f"{n},x,{known[n % 2]}\n" for n in range(6)]
    whole = load_dataset(saved("".join(["a,b,price\n", *rows])))
    dataset = load_dataset(saved("".join(["a,b,price\n", rows[0], f",y,{gap}\n" * 2, *rows[1:]])))
    assert dataset.digest == whole.digest
    [warning] = dataset.warnings
    assert warning.endswith("left out 2 rows of 8 without a target, starting with row 3.")
    with pytest.raises(Invalid, match="no row has a value for price"):
        load_dataset(saved(f"a,price\n1,{gap}\n"))


def test_a_column_is_judged_by_its_values_however_late_they_start(saved):
    dataset = load_dataset(saved("a,b,price\n" + ",,1.5\n" * 1100 + "x,,2.5\n"))
    assert dataset.names["features"] == [{"name": "a", "categories": ["", "x"]}]
    assert dataset.warnings[0].endswith('left out the columns without any value: "b".')


def test_a_category_that_only_the_test_set_has_is_unknown(saved):
    data = saved(column("xyxy"), test=column("zyz"))
    assert load_test(data).inputs.tolist() == [[0, 0], [0, 1], [0, 0]]
    assert load_dataset(data).warnings[0].endswith('treated as unknown: 2 in "a" (such as "z").')


def test_very_many_categories_become_one_index(saved):
    dataset = load_dataset(saved(column([f"id{n:05}" for n in range(20_000)]), categorical=["a"]))
    assert (dataset.info.shape, dataset.info.embeddings) == ((1,), (20_001,))
    assert in_file_order(dataset)[0].ravel().tolist() == list(range(1, 20_001))
    assert encode_table(b"a\nid00002\nnew\n", recorded(dataset)).inputs.tolist() == [[3], [0]]


@pytest.mark.parametrize(
    ("count", "fields", "embeddings"),
    [
        (1000, {}, ()),
        (1001, {}, (1002,)),
        (1001, {"categorical": ["a"]}, ()),  # as stored runs have it
        (1001, {"embed": []}, ()),
        (3, {"embed": ["A"]}, (4,)),
    ],
)
def test_which_categories_get_an_embedding(saved, count, fields, embeddings):
    content = column([f"k{n % count}" for n in range(2002)])
    assert load_dataset(saved(content, **fields)).info.embeddings == embeddings


def test_wasteful_one_hot_inputs_get_a_warning(saved, monkeypatch):
    monkeypatch.setattr(columns, "_WASTEFUL_BYTES", 16)
    assert "spec.data.embed saves it" in load_dataset(saved(column("xyxy"))).warnings[0]


@pytest.mark.parametrize(
    ("fields", "words"),
    [({"embed": ["price"]}, "which is no feature"), ({"embed": ["a"], "shape": [1]}, "left out")],
)
def test_an_embedding_that_cannot_work_is_refused(saved, fields, words):
    with pytest.raises(SpecError, match=words):
        load_dataset(saved(column("xyxy"), **fields))


@pytest.mark.parametrize("other", [">50K.", "\uff1e50\uff2b", ">50k", ">50K\u3002"])
def test_labels_that_are_spelt_almost_alike_get_a_warning(saved, other):
    content = column([">50K", "<=50K", other] * 3, "income")
    dataset = load_dataset(saved(content, target="income", task="classification"))
    [warning] = dataset.warnings
    assert dataset.info.outputs == 3
    assert '">50K"' in warning
    assert f'"{other}"' in warning
    assert "<=" not in warning


def test_other_suspect_spellings_get_a_warning(saved):
    content = "a,price\n" + "Inc,yes\nInc.,no\nLtd,?\n" * 2
    labels, categories = load_dataset(saved(content)).warnings
    assert '"?" is a class of its own' in labels
    assert categories.endswith('almost alike: "Inc" and "Inc." in "a".')


DAYS = [date(2024, 2, 29), date(1999, 12, 1), date(2024, 1, 2), date(2025, 7, 13)]
TIMES = [datetime(2024, 2, 29, hour, 30, tzinfo=UTC) for hour in (0, 6, 12, 23)]


def test_a_date_becomes_its_age_and_its_place_in_the_month_year_and_week(saved):
    dataset = load_dataset(saved(column([*DAYS, ""])))
    inputs = in_file_order(dataset)[0]
    for day, row in zip(DAYS, inputs, strict=False):
        turns = 2 * np.pi * np.array([(day.timetuple().tm_yday - 1) / 366, day.weekday() / 7])
        waves = np.column_stack([np.sin(turns), np.cos(turns)]).ravel()
        assert row == pytest.approx([(day - date(1970, 1, 1)).days, day.day, *waves, 0], abs=1e-5)
    assert inputs[-1].tolist() == pytest.approx([*dataset.names["features"][0]["fill"], 1])


@pytest.mark.parametrize(
    ("values", "form"),
    [
        *((DAYS, form) for form in ("%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%y", "%d-%b-%y")),
        (DAYS, "%B %d, %Y"),
        (DAYS, "%Y-%m-%d 00:00:00"),
        (TIMES, "%m/%d/%Y %I:%M %p"),
        (TIMES, "%Y-%m-%dT%H:%M:%S.%fZ"),
        ([time.astimezone(timezone(-timedelta(hours=3.5))) for time in TIMES], "%F %T%z"),
    ],
)
def test_dates_are_the_same_in_any_form(saved, values, form):
    plain = load_dataset(saved(column(DAYS if values is DAYS else TIMES)))
    assert plain.info.shape == (6 if values is DAYS else 8,)
    assert load_dataset(saved(column(v.strftime(form) for v in values))).digest == plain.digest


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        (["01/01/2024", "01/02/2024"], "row 3, .* may start with the day or month; .*dateOrder"),
        (["13/01/2024", "14/01/2024", "01/15/2024"], "row 4, .* no date if the day comes first"),
        (["2024-01-01", "2023-02-29"], "row 3, .* does not exist"),
        (["2024-01-01", "2024-01-02", "soon"], 'row 4, .* "soon" is not a date'),
    ],
)
def test_a_date_that_could_be_misread_is_refused(saved, cells, words):
    with pytest.raises(Invalid, match=words):
        load_dataset(saved(column(cells)))


@pytest.mark.parametrize(("order", "day"), [("dayFirst", 1), ("monthFirst", 2)])
def test_a_stated_order_of_day_and_month_holds_for_later_rows(saved, order, day):
    dataset = load_dataset(saved(column(["01/02/2024"] * 4), dateOrder=order))
    assert encode_table(b"a\n1/2/2024\n", recorded(dataset)).inputs[0, 1] == day


def test_few_dates_that_start_with_a_word_stay_categories(saved):
    assert load_dataset(saved(column(["May 1, 2024", "May 2, 2024"] * 3))).info.shape == (2,)


CSV = """area,city,sold,new,code,price
1.5,Bonn,2024-01-31 10:00,TRUE,007,10.5
,Rome,2024-02-01 23:00,FALSE,12,20.5
3.25,,,TRUE,007,30.5
4,Bonn,2023-05-06 00:30,TRUE,12,40.5
"""
TYPED = {
    "area": pa.array([1.5, float("nan"), 3.25, 4], pa.float32()),
    "city": pa.array(["Bonn", " Rome", None, "Bonn"]).dictionary_encode(),
    "sold": pa.array(["2024-01-31 10:00Z", "2024-02-01 23:00Z", None, "2023-05-06 00:30Z"]).cast(
        pa.timestamp("ns", "+02:00")
    ),
    "new": [True, False, True, True],
    "code": [7, 12, 7, 12],
}


def test_parquet_gives_the_same_data_as_csv(saved, tmp_path):
    table = pa.table(TYPED | {"price": [10.5, 20.5, 30.5, 40.5], "__index_level_0__": [4, 2, 1, 9]})
    parquet.write_table(table, file := tmp_path / "houses.parquet")
    data = Data(path=str(file), target="price", decimal="comma")
    assert load_dataset(data).digest == load_dataset(saved(CSV)).digest
    parquet.write_table(table.append_column("tags", pa.array([[1]] * 4)), file)
    with pytest.raises(Invalid, match=r'the column "tags" holds list.* spec\.data\.features'):
        load_dataset(data)


def test_raw_rows_are_encoded_as_the_training_rows_were(saved):
    data = saved(CSV, categorical=["code"], embed=["city"])
    dataset, packed = load_dataset(data), io.BytesIO()
    parquet.write_table(table := pa.table(dict(reversed(TYPED.items()))), packed)
    for raw in data.path, Path(data.path), table, packed.getvalue():
        encoded = encode_table(raw, recorded(dataset))
        assert encoded.inputs.tolist() == in_file_order(dataset)[0].tolist()
        assert encoded.warnings[0].endswith('1 in "area", 1 in "sold".')


def test_raw_rows_take_the_decimal_mark_and_the_categories_of_the_training_file(saved):
    dataset = load_dataset(saved("a;b;price\n" + "1,5;average;2,5\n2,5;good;3,5\n" * 2))
    encoded = encode_table(b"Title\nb;a\n\naverage;1,234\n", recorded(dataset))
    assert encoded.inputs.tolist() == [pytest.approx([1.234, 1, 0])]
    assert encoded.rows.tolist() == [4]


def test_an_older_checkpoint_encodes_all_but_a_missing_number():
    names = {"features": [{"name": "a"}, {"name": "b", "categories": ["x"]}], "targets": ["y"]}
    assert encode_table(b"a,b\n2,x\n", names).inputs.tolist() == [[2, 1]]
    with pytest.raises(TableError, match='row 3, column "a": the cell is empty'):
        encode_table(b"a,b\n2,x\n,x\n", names)


def test_a_copy_of_the_package_encodes_without_nasop(saved, tmp_path):
    dataset = load_dataset(saved(CSV))
    shutil.copytree(Path(standalone.__file__).parent, tmp_path / "copy_of_it")
    script = (
        "import json, sys; sys.modules.update(nasop=None, nasop_trial=None)\n"
        "from copy_of_it.encoding import encode_table\n"
        "print(encode_table('houses.csv', json.loads(sys.argv[1])).inputs.tolist())"
    )
    command = sys.executable, "-c", script, json.dumps(dataset.names)
    output = subprocess.check_output(command, cwd=tmp_path)
    assert json.loads(output) == in_file_order(dataset)[0].tolist()
