"""Predictions from raw rows, by networks that were trained on the same table."""

import csv
import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch

import nasop_trial
from nasop.api.spec import Data
from nasop.store import FolderStore
from nasop_trial.data import TableError, load_dataset, load_test
from nasop_trial.errors import Invalid
from nasop_trial.export import export
from nasop_trial.prediction import Predictor, predict_frame, predictor_of
from nasop_trial.trainer.data_loader import DataLoader
from tests.checkpoints import save_checkpoint, to_files
from tests.unit.trial.learning import epoch, new, tensors

pytestmark = pytest.mark.filterwarnings("ignore:.*(missing values are filled|treated as unknown)")


def houses(rows=120, seed=0):
    draws = np.random.RandomState(seed)
    area, city = draws.uniform(30, 200, rows).round(1), draws.choice(["Bern", "Köln"], rows)
    age = np.where(draws.rand(rows) < 0.1, np.nan, draws.randint(0, 90, rows))
    price = area * 5000 + (city == "Bern") * 200_000 + 0.5
    return pd.DataFrame(
        {
            "area": area,
            "city": city,
            "age": age,
            "lift": draws.rand(rows) < 0.5,
            "price": price,
            "rent": price / 400,
            "size": np.select([area < 80, area < 140], ["=small", "mid, or so"], "Large"),
            "sign": np.where(area < 110, -1, 1),
            "dear": price > 700_000,
        }
    )


def trained(folder, target, **fields):
    """The model as its checkpoint gives it, and its `spec.data`."""
    houses().to_csv(folder / "train.csv", index=False)
    houses(40, seed=1).to_csv(folder / "test.csv", index=False)
    files = {"path": str(folder / "train.csv"), "test": str(folder / "test.csv")}
    data = Data(**files, target=target, features=["area", "city", "age", "lift"], **fields)
    dataset = load_dataset(data)
    learner = new(
        [{"dense": {"units": dataset.info.outputs}}],
        loader=DataLoader(dataset, torch.device("cpu")),
        batchSize=32,
        optimizer={"name": "Adam", "lr": 0.1},
    )
    for _ in range(5):
        epoch(learner)
    save_checkpoint(FolderStore(folder), "saved", to_files(learner.checkpoint()))
    return nasop_trial.load_model(folder, "saved"), data


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("classifier"), "size")[0]


def as_csv(model, path):
    predictions = predictor_of(model).predict(path)
    return list(csv.reader(io.StringIO(predictions.csv()))), predictions.warnings


@pytest.mark.parametrize("target", ["size", "sign", "dear"])
def test_labels_and_probabilities_give_the_test_score(tmp_path, target):
    model, data = trained(tmp_path, target)
    scores, rows = nasop_trial.evaluate(model, *tensors(load_test(data))), pd.read_csv(data.test)
    found = nasop_trial.predict(model, rows)
    assert (found.prediction == rows[target]).mean() == pytest.approx(scores["accuracy"])
    assert scores["accuracy"] > 0.6
    right = [found.loc[at, f"probability_{label}"] for at, label in rows[target].items()]
    assert -np.log(right).mean() == pytest.approx(scores["loss"], rel=1e-4)

    written = {row[0] for row in as_csv(model, data.test)[0][1:]}
    spelt = {"size": ["'=small", "mid, or so", "Large"], "sign": ["-1", "1"]}
    assert written == set(spelt.get(target, ["False", "True"]))


@pytest.mark.parametrize(
    "columns", [{"prediction": "price"}, {"prediction_rent": "rent", "prediction_price": "price"}]
)
def test_a_regression_is_in_the_targets_units(tmp_path, columns):
    model, data = trained(tmp_path, targets := list(columns.values()))
    found = nasop_trial.predict(model, data.test)
    assert list(found) == list(columns)
    errors = np.abs(found.to_numpy() - pd.read_csv(data.test)[targets].to_numpy())
    mae = nasop_trial.evaluate(model, *tensors(load_test(data)))["mae"]
    assert errors.mean() == pytest.approx(mae, rel=1e-4)


def test_the_order_of_columns_and_other_columns_do_not_matter(classifier, tmp_path):
    rows = houses(6).set_axis(list("fedcba"))
    expected = nasop_trial.predict(classifier, rows)
    assert list(expected.index) == list("fedcba")
    other = rows[["lift", "age", "city", "area"]].assign(note=[1, "a", {}, None, 2**70, [1]])
    pd.testing.assert_frame_equal(nasop_trial.predict(classifier, other), expected)
    other.to_csv(path := tmp_path / "other.csv", sep=";", decimal=",")
    pd.testing.assert_frame_equal(
        nasop_trial.predict(classifier, path), expected.set_axis(range(6))
    )


def test_unknown_and_missing_values_get_a_prediction_and_a_warning(classifier):
    rows = pd.DataFrame({"area": [50, None], "city": ["Oslo", None], "age": None, "lift": True})
    with pytest.warns(UserWarning, match="the table: ") as caught:
        found = nasop_trial.predict(classifier, rows)
    assert found.notna().all(axis=None)
    assert found.prediction[0] == "=small"
    assert ['1 in "area"' in str(each.message) for each in caught] == [True, False]
    assert "Oslo" in str(caught[1].message)


def test_a_row_that_is_no_sample_keeps_its_place(classifier, tmp_path):
    header, small, large = "area,city,age,lift", "31,Bern,5,True", "199,Bern,5,True"
    lines = ["Houses", header, ",,,", small, "", header, large, ",,,", "", ""]
    (path := tmp_path / "gaps.csv").write_text("\r\n".join(lines))
    rows, [warning] = as_csv(classifier, path)
    assert [row[0] for row in rows] == ["prediction", "", "'=small", "", "", "Large", ""]
    assert "empty prediction: 4, starting with row 3" in warning


def test_a_model_without_medians_refuses_only_a_missing_number(classifier, monkeypatch):
    """As release 0.1.0 described its features."""
    features = [{"name": name} for name in ("area", "age", "rent")] + [
        {key: each[key] for key in ("name", "categories")}
        for each in classifier.names["features"]
        if "categories" in each
    ]
    names = {"features": features, "targets": ["size"], "classes": classifier.names["classes"]}
    monkeypatch.setattr(classifier, "names", names)
    assert len(nasop_trial.predict(classifier, houses(3).assign(age=1))) == 3
    with pytest.raises(TableError, match='row 2, column "age"'):
        nasop_trial.predict(classifier, houses(3).assign(age=[1, None, 3]))


def test_what_cannot_be_predicted_is_refused(classifier, monkeypatch):
    with pytest.raises(TableError, match='no column "city"'):
        nasop_trial.predict(classifier, houses(3).drop(columns="city"))
    with pytest.raises(TypeError, match="not ndarray"):
        nasop_trial.predict(classifier, np.zeros((3, 4)))
    with pytest.raises(Invalid, match="no columns of a table"):
        nasop_trial.predict(new().model, houses(3))
    monkeypatch.setattr(classifier.inputs, "deviation", classifier.inputs.deviation / 1e6)
    with pytest.raises(TableError, match="row 2: the model's output is not finite"):
        nasop_trial.predict(classifier, houses(3).assign(area=[50, 1e37, 50]))


def described(path, **fields):
    return load_dataset(Data(path=str(path), target="y", **fields)).names


def inputs_for(names, rows):
    seen = []
    predict_frame(Predictor(lambda inputs: seen.append(inputs) or inputs[:, :1], names), rows)
    return seen[0].tolist()


def table_with(values):
    return pd.DataFrame({"a": values, "b": 1, "y": np.arange(len(values)) + 0.5})


def test_a_category_that_pandas_reads_as_missing_is_still_known(tmp_path):
    table_with(["None", "Brick"] * 6).to_csv(path := tmp_path / "t.csv", index=False)
    names = described(path)
    assert inputs_for(names, pd.read_csv(path)) == inputs_for(names, path)
    assert inputs_for(names, table_with(["?"])) == [[0, 0, 1]]


def test_codes_from_parquet_are_known_in_the_csv_that_pandas_writes(tmp_path):
    rows = table_with([1, None, 20] * 4)
    rows.to_parquet(path := tmp_path / "t.parquet")
    rows.to_csv(other := tmp_path / "t.csv")
    names = described(path, categorical=["a"])
    assert inputs_for(names, other) == inputs_for(names, path)


def test_a_duration_is_in_seconds_whatever_its_unit(tmp_path):
    minutes = pd.to_timedelta([1, None, 2] * 4, unit="min")
    table_with(minutes.as_unit("us")).to_parquet(path := tmp_path / "t.parquet")
    assert inputs_for(described(path), table_with(minutes.as_unit("ns")))[0] == [60, 0, 1]


def test_the_bins_of_pandas_cut_are_read_as_in_a_file(tmp_path):
    rows = table_with(pd.cut(np.arange(12), [0, 5, 20]))
    rows.to_csv(path := tmp_path / "t.csv", index=False)
    names = described(path, categorical=["a"])
    assert inputs_for(names, rows) == inputs_for(names, path)


def test_a_file_of_one_column_has_the_training_files_decimal_mark(tmp_path):
    table_with([1.5, 2.5] * 6).to_csv(path := tmp_path / "t.csv", sep=";", decimal=",")
    (other := tmp_path / "one.csv").write_text("a\n1.234\n")
    assert inputs_for(described(path, features=["a"]), other) == [[1234]]


@pytest.mark.parametrize("labels", [["007", "120"], ["1", "9007199254740993"]])
def test_a_label_of_digits_keeps_them_all(tmp_path, labels):
    table_with([1, 2] * 6).assign(y=labels * 6).to_csv(path := tmp_path / "t.csv", index=False)
    written = Predictor(lambda inputs: inputs * [-1, 0] + [1.5, 0], described(path)).predict(path)
    header, first, second, *_ = csv.reader(io.StringIO(written.csv()))
    assert header[1:] == [f"probability_{label}" for label in labels]
    assert [first[0], second[0]] == labels
    assert load_dataset(Data(path=str(path), target="y", positive=labels[0])).positive == 0


def test_labels_that_one_float_would_hold_are_refused_unless_they_are_categories(tmp_path):
    labels = ["1", "9007199254740992", "9007199254740993"]
    table_with([1, 2] * 6).assign(y=labels * 4).to_csv(path := tmp_path / "t.csv", index=False)
    with pytest.raises(Invalid, match="too many digits"):
        load_dataset(Data(path=str(path), target="y", task="classification"))
    assert load_dataset(Data(path=str(path), target="y", categorical=["y"])).info.outputs == 3


WITHOUT_NASOP = """
import runpy, sys
sys.modules.update(nasop=None, nasop_trial=None, torch=None)
sys.path.insert(0, "shipped")
runpy.run_path("shipped/predict.py", run_name="__main__")
"""


def test_an_export_predicts_the_same_without_nasop(tmp_path):
    model, data = trained(tmp_path, "size", embed=["city"])
    (shipped := tmp_path / "shipped").mkdir()
    export(model, shipped)
    command = [sys.executable, "-c", WITHOUT_NASOP, data.test, "--to", "out.csv"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Warning: " in done.stderr
    expected = pd.read_csv(io.StringIO(predictor_of(model).predict(data.test).csv()))
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "out.csv"), expected, atol=1e-5)
