"""Targets, and the profile that a worker makes with one."""

import sys
from dataclasses import asdict

import pytest
import torch

from nasop.api.datasets import DATASETS
from nasop.api.hardware import Hardware
from nasop.cost.survey import draw_networks, list_primitives
from nasop.cost.table import OVERHEAD, read_table
from nasop.network import build_graph
from nasop.protocol import Assignment, StoreAddress, Timing
from nasop.store import FolderStore
from nasop_trial import Target
from nasop_trial.errors import Invalid
from nasop_trial.targets import make_target, profiling, subjects, timing
from tests.simulation.specs import builtin
from tests.unit.trial.test_export import EVERY_LAYER, HEAD, IMAGES, RNN, TEXT, spec_of

DIGITS = DATASETS["digits"].info
SMALL = build_graph({"layers": [{"dense": {"units": 2}}]}, (3,))


class Counting(Target):
    """A network takes a millisecond, and one more for each layer."""

    name, compiled = "board", 0

    def compile(self, module, example, folder):
        Counting.compiled += 1
        return 1.0 + len(getattr(module, "network", module).layers)

    def measure(self, compiled):
        return [compiled]

    def device(self):
        return self.name


@pytest.fixture(autouse=True)
def threads_kept():
    before = torch.get_num_threads()
    yield
    torch.set_num_threads(before)


def time_one(target, rounds=2, graph=SMALL):
    [[found]] = timing.Stopwatch(target, rounds).time([subjects.bare("the net", graph, 2)])
    return found


def commands(compile_, measure, **more):
    python = [sys.executable, "-Sc"]
    words = {
        "compile": [*python, compile_, "${model}", "${folder}"],
        "measure": [*python, measure, "${folder}"],
    }
    return make_target(Hardware(target="command", settings=words | more))


@pytest.mark.parametrize("name", ["onnxruntime", "torch"])
def test_our_runtimes_give_a_time_and_name_the_device(name):
    target = make_target(Hardware(target=name))
    assert time_one(target).milliseconds > 0
    assert {"onnxruntime": "ONNX Runtime", "torch": "PyTorch"}[name] in target.device()


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
@pytest.mark.parametrize("name", ["onnxruntime", "torch"])
def test_cuda_never_falls_back_to_the_cpu(name):
    with pytest.raises(Invalid, match="GPU"):
        make_target(Hardware(target=name, settings={"device": "cuda"}))


@pytest.mark.parametrize(
    ("layers", "info"),
    [(EVERY_LAYER, IMAGES), (RNN, TEXT), ([{"darts": {"cells": 3, "channels": 2}}, *HEAD], IMAGES)],
)
def test_every_primitive_compiles_and_runs_alone(tmp_path, layers, info):
    spec, target = spec_of(layers), make_target(Hardware())
    found = {
        each.family: each for each in list_primitives(spec, info, draw_networks(spec, info, 2))
    }
    for primitive in found.values():
        _, module, example = subjects.bare("", primitive.network(), 2)
        [output] = target.compile(module, example, tmp_path)()
        torch.testing.assert_close(torch.from_numpy(output), module(example), rtol=1e-3, atol=1e-4)


def test_a_busy_round_widens_the_spread_and_leaves_the_latency():
    target, rounds = Counting(), iter([[2, 2, 2], [9, 9, 9], [2, 2, 50]])
    target.measure = lambda compiled: next(rounds)
    assert time_one(target, 3) == Timing(2, 7)


def test_a_reference_network_takes_out_the_drift_between_chunks(monkeypatch):
    monkeypatch.setattr(timing, "CHUNK", 1)
    target, subject, slowness = Counting(), subjects.bare("", SMALL, 1), [1]
    target.measure = lambda compiled: [compiled * slowness[0]]
    watch = timing.Stopwatch(target, 3, reference=subject, pace=2)
    chunks = watch.time([subject] * 3)
    first = next(chunks)
    slowness[0] = 1.5
    assert [first, *chunks] == [[Timing(2, 0)]] * 3
    assert watch.usual_pace == 3


def test_commands_pass_files_from_compile_to_measure():
    target = commands(
        "import os, sys; print(os.path.getsize(sys.argv[1]), file=open(sys.argv[2] + '/n', 'w'))",
        "import sys; print('max_latency=1 latency=3s latency=' + open(sys.argv[1] + '/n').read())",
    )
    assert 100 < time_one(target).milliseconds < 1000


@pytest.mark.parametrize(
    ("compile_", "measure", "message"),
    [
        ("raise SystemExit('no such op')", "", "compile the net: .*status 1: no such op"),
        ("", "print('took 3 ms')", "printed no latency=MILLISECONDS, but: took 3 ms"),
        ("", "print('latency=40 us latency=2 seconds')", "printed no latency=MILLISECONDS"),
        ("", "print('latency=0')", "expected milliseconds above 0"),
    ],
)
def test_a_command_that_fails_is_an_error(compile_, measure, message):
    with pytest.raises(Invalid, match=message):
        time_one(commands(compile_, measure))


def test_a_setting_that_a_users_target_lacks_is_named():
    hardware = Hardware(target="tests.unit.trial.test_targets:Counting", settings={"clock": 1})
    with pytest.raises(Invalid, match=r"spec\.hardware\.settings do not suit .*'clock'"):
        make_target(hardware)


def test_a_command_that_hangs_is_an_error():
    with pytest.raises(Invalid, match="longer than its timeout"):
        time_one(commands("import time; time.sleep(60)", "", timeout="200ms"))


def test_a_profile_goes_on_where_it_was_unless_the_device_differs(tmp_path, monkeypatch):
    monkeypatch.setattr(timing, "CHUNK", 4)
    monkeypatch.setattr(profiling, "make_target", lambda hardware: Counting())
    layers = [{"flatten": {}}, {"dense": {"units": {"int": [2, 99]}}}, {"dense": {"units": 10}}]
    spec = builtin(model={"layers": layers}, hardware={"networks": 6, "primitives": 5})
    survey, store = {"spec": spec.to_json(), "data": asdict(DIGITS)}, FolderStore(tmp_path)
    assignment = Assignment(tasks=[], store=StoreAddress(url="", run=""), data={}, survey=survey)

    def begin(chunks):
        steps = profiling.profile(assignment, store)
        return [step["timed"] for _, step in zip(range(chunks), steps, strict=False)]

    assert begin(3) == [0, 4, 6]
    monkeypatch.setattr(Counting, "name", "another board")
    assert begin(2) == [0, 4]
    before = Counting.compiled
    assert begin(9) == [4, 6, 10, 12]
    assert Counting.compiled - before == 8
    table = read_table(store.get("latency.json"))
    assert table.complete
    assert table.primitives[OVERHEAD].milliseconds == 5
    assert len({str(each.model) for each in table.networks}) == 6
