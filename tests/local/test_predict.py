"""From a table to predictions, by the commands alone."""

import io
import json
import re

import pandas as pd
import pytest

import nasop
from tests.unit.trial.test_prediction import houses


@pytest.mark.thorough
def test_init_run_and_predict_give_the_reported_test_score(laptop):
    columns = ["area", "city", "lift", "size"]
    houses(300)[columns].to_csv(laptop.folder / "houses.csv", index=False)
    (test := houses(80, seed=1)[columns]).to_csv(laptop.folder / "test.csv", index=False)
    laptop.nasop("init", "houses.csv", "--target", "size")
    manifest = laptop.folder / "houses.yaml"
    text = manifest.read_text().replace("# test:", "test:")
    manifest.write_text(re.sub("trials: 20, parallel: 2", "trials: 2", text))
    laptop.on_store("run", manifest)
    reported = json.loads(laptop.on_store("best", "houses", "-o", "json"))["testMetrics"]

    printed = laptop.on_store("predict", "houses", "test.csv")
    labels = pd.read_csv(io.StringIO(printed)).prediction.str.removeprefix("'")
    assert (labels == test["size"]).mean() == pytest.approx(reported["test_accuracy"])
    assert nasop.predict("houses", test, laptop.store).prediction.tolist() == labels.tolist()
    laptop.on_store("predict", "houses", "test.csv", "--to", "out.csv")
    assert (laptop.folder / "out.csv").read_text() == printed

    refused = laptop.on_store("predict", "houses", "test.csv", "--to", "./test.csv", status=2)
    assert "would overwrite test.csv" in refused
    assert "cannot read absent.csv" in laptop.on_store("predict", "houses", "absent.csv", status=2)
