"""A search for a device, through the real commands. The device is made up, so that it is exact."""

import json

import numpy as np
import onnxruntime
import pytest

from tests.local.laptop import Laptop, digits

BOARD = """
import os

from nasop_trial import Target

class Board(Target):
    '''A thousand parameters take a millisecond, and longer once it is hot.'''

    def compile(self, module, example, folder):
        if os.path.exists("broken"):
            raise RuntimeError("no licence")
        return 0.1 + sum(each.numel() for each in module.parameters()) / 1000

    def measure(self, compiled):
        return [compiled * (9 if os.path.exists("hot") else 1)]
"""
HARDWARE = {"target": "board:Board", "networks": 12, "primitives": 10, "finalists": 2}
together = pytest.mark.xdist_group("hardware")


def search(**fields):
    layers = [{"flatten": {}}, {"dense": {"units": {"int": [4, 200]}}}, {"dense": {"units": 10}}]
    limit = [{"metric": "latency", "max": "3ms"}]
    spec = digits(model={"layers": layers}, constraints=limit, budget={"trials": 4})
    return spec | {"training": {"epochs": 2}, "hardware": HARDWARE} | fields


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    with Laptop(tmp_path_factory.mktemp("hardware")) as laptop:
        (laptop.folder / "board.py").write_text(BOARD)
        laptop.profiled = laptop.on_store("profile", laptop.write(search()))
        laptop.allow("hot")
        laptop.told = laptop.run(search(hardware=HARDWARE | {"table": {"name": "demo-profile"}}))
        yield laptop


@together
def test_a_profile_tells_its_errors_and_where_its_table_is(searched):
    assert "Errors on unseen networks: table" in searched.profiled
    [table] = searched.folder.glob("store/default/demo-profile/*/latency.json")
    assert str(table) in searched.profiled
    assert searched.trials(name="demo-profile") == []
    times = [each["timing"]["milliseconds"] for each in json.loads(table.read_text())["networks"]]
    assert f"The networks take {min(times):.3g} to {max(times):.3g} ms" in searched.profiled


@together
def test_a_profile_never_takes_the_place_of_a_search(searched):
    file = searched.write(search(hardware=HARDWARE | {"table": {"name": "demo"}}))
    assert "demo is a search" in searched.on_store("profile", file, status=2)
    assert "takes no --node, --store" in searched.on_store("profile", file, "--list", status=2)


@together
def test_no_trial_is_slower_than_the_limit(searched):
    for metrics in (trial["metrics"] for trial in searched.trials()):
        assert metrics["latency"] == pytest.approx(0.1 + metrics["parameters"] / 1000, rel=0.05)
        assert metrics["latency"] <= 3


@together
def test_each_finalist_that_is_too_slow_makes_way_and_the_miss_is_told(searched):
    timed = [trial for trial in searched.trials() if trial["measuredLatency"]]
    assert [round(t["measuredLatency"] / t["metrics"]["latency"]) for t in timed] == [9] * 4
    assert "That breaks spec.constraints" in searched.told
    page = (searched.folder / searched.on_store("report", "demo").strip()).read_text()
    assert f"<td>{timed[0]['measuredLatency']:.4g}</td>" in page


@together
def test_the_export_takes_raw_pixels_and_scores_as_the_trial_did(searched):
    from nasop_trial import validation_split

    assert "int8, on 180 validation samples" in searched.on_store("export", "demo", "1", "--int8")
    folder, (inputs, targets) = (
        searched.folder / "demo-1-export",
        validation_split({"name": "digits"}),
    )
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    [logits] = session.run(None, {"input": inputs.numpy().astype(np.float32)})
    accuracy = searched.trials()[1]["metrics"]["val_accuracy"]
    assert (logits.argmax(1) == targets.numpy()).mean() == pytest.approx(accuracy)
    int8 = json.loads((folder / "model.json").read_text())["int8"]
    assert int8["int8"]["accuracy"] == pytest.approx(accuracy, abs=0.05)
    assert "is already there" in searched.on_store("export", "demo", "1", status=2)


@together
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"batchSize": 8}, "its batchSize is 1, and this experiment's 8"),
        ({"table": {"name": "demo-profil"}}, 'did you mean "demo-profile"'),
    ],
)
def test_a_table_that_does_not_suit_is_refused(searched, changes, message):
    spec = search(hardware=HARDWARE | {"table": {"name": "demo-profile"}} | changes)
    file = searched.folder / searched.write(spec | {"run": min(changes)})
    file.write_text(file.read_text().replace('"demo"', '"other"'))
    assert message in searched.on_store("run", file.name, status=1)


@pytest.mark.thorough
def test_a_failed_compile_ends_the_run_until_it_is_mended(laptop):
    (laptop.folder / "board.py").write_text(BOARD)
    laptop.allow("broken")
    ops = ["skip_connect", "nor_conv_3x3"]
    layers = [{"nb201": {"cells": 1, "channels": 4, "ops": ops}}, {"globalAvgPool": {}}]
    settings = {"latencyWeight": 50, "learningRate": 0.05, "calibrationBatches": 1}
    spec = search(
        model={"layers": [*layers, {"dense": {"units": 10}}]},
        constraints=[{"metric": "latency", "max": "1s"}],
        search={"algorithm": "darts", "settings": settings},
        training={"epochs": 2, "maxSteps": 4},
        budget={"trials": 1},
        hardware=HARDWARE | {"finalists": 0},
    )
    assert "could not compile the primitive overhead: RuntimeError: no licence" in laptop.run(
        spec, 1
    )
    assert laptop.trials() == []

    (laptop.folder / "broken").unlink()
    laptop.run(spec)
    supernet, derived = laptop.trials()
    assert set(derived["decisions"].values()) == {"skip_connect"}
    assert supernet["metrics"]["expected_latency"] < supernet["metrics"]["latency"]
