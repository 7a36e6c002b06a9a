"""The built-in trainer on a GPU, through the real commands."""

import json
from pathlib import Path

import pytest

from tests.encoders import save_encoder, save_texts, slimming
from tests.local.laptop import CHECKOUT, digits
from tests.local.test_warm_programs import workers_launched
from tests.local.test_workers import write_table

ONE_GPU = {"resources": {"gpu": 1}, "requireGpu": True}
NETS = """
import torch
from torch import nn

class Net(nn.Linear):
    def __init__(self, deed):
        super().__init__(64, 10)
        self.deed = deed

    def forward(self, x):
        if x.is_cuda and self.deed == "greedy":
            torch.empty(1 << 42, device=x.device)
        if x.is_cuda and self.deed == "astray":  # which breaks CUDA for the whole process
            x[torch.full((1,), 1 << 20, device=x.device)]
        return super().forward(x.flatten(1))
"""


def log_of(trial):
    return Path(trial["log"]).read_text()


def cnn(filters, kernel=3):
    block = [{"conv": {"filters": filters, "kernel": kernel}}, {"batchNorm": {}}]
    head = [{"activation": "relu"}, {"flatten": {}}, {"dense": {"units": 10}}]
    return {"layers": [*block, *head]}


def test_one_warm_worker_trains_network_after_network(laptop):
    model = cnn({"int": [4, 200]}, {"choice": [1, 3, 5]})
    laptop.run(digits(model=model, budget={"trials": 40}, trial=ONE_GPU))
    trials = laptop.trials()
    assert {(trial["state"], trial["attempts"]) for trial in trials} == {("Succeeded", 1)}
    assert all("on cuda:0" in log_of(t) and "without a CUDA" not in log_of(t) for t in trials)
    assert workers_launched(laptop) == 1


def test_a_share_of_a_gpu_gives_the_scores_of_a_whole_one(laptop):
    losses = []
    for run, share in ("whole", 1), ("shared", 0.25):
        trial, budget = {"resources": {"gpu": share}}, {"trials": 4, "parallel": 4}
        training = {"epochs": 6, "optimizer": {"name": "Adam", "lr": {"uniform": [0.001, 0.01]}}}
        laptop.run(digits(run=run, trial=trial, budget=budget, training=training))
        losses.append([trial["metrics"]["val_loss"] for trial in laptop.trials()])
    assert losses[1] == pytest.approx(losses[0], rel=1e-4)


@pytest.mark.parametrize("pack", [1, 3])
@pytest.mark.parametrize(
    ("deed", "cause", "words"),
    [("greedy", "GPUOutOfMemory", "out of memory"), ("astray", "Crashed", "device-side assert")],
)
def test_a_trial_that_misuses_the_gpu_fails_alone(laptop, pack, deed, cause, words):
    (laptop.folder / "nets.py").write_text(NETS)
    names = ["first", deed, "second"]
    spec = digits(
        parameters={"deed": {"choice": names}},
        model={"factory": "nets:Net", "args": {"deed": {"param": "deed"}}},
        search={"algorithm": "random", "initial": [{"deed": name} for name in names]},
        budget={"trials": 3, "parallel": pack},
        trial=ONE_GPU | {"pack": pack},
    )
    laptop.run(spec)
    trials = laptop.trials()
    assert [trial["cause"] for trial in trials] == [None, cause, None]
    assert words in trials[1]["message"]


def test_a_trial_that_is_stopped_goes_on_to_the_same_score(laptop):
    spec = digits(training={"epochs": 150, "batchSize": 8}, trial=ONE_GPU)
    laptop.run(spec | {"run": "unbroken"})
    [unbroken] = laptop.trials()
    laptop.store += "-2"
    running = laptop.start(spec)
    running.until(lambda: list(laptop.run_folder.glob("trials/0/checkpoints/*")), "a checkpoint")
    running.process.terminate()
    running.process.wait(60)
    laptop.run(spec)
    [resumed] = laptop.trials()
    assert (resumed["attempts"], resumed["step"]) == (2, 150)
    assert resumed["metrics"] == pytest.approx(unbroken["metrics"], rel=1e-4)


def test_two_ranks_train_like_one(laptop):
    layers = [{"flatten": {}}, {"dense": {"units": 16}}, {"dense": {"units": 10}}]
    metrics = []
    for ranks in 1, 2:
        trial = {"workers": ranks, "resources": {"gpu": ranks}, "requireGpu": True}
        laptop.run(digits(run=f"ranks-{ranks}", model={"layers": layers}, trial=trial))
        metrics.append(laptop.trials()[0]["metrics"])
    assert metrics[1] == pytest.approx(metrics[0], rel=1e-3)


def test_a_table_is_tested_on_the_gpu_and_its_winner_predicts_without_one(laptop):
    train, test = laptop.folder / "train.csv", laptop.folder / "test.csv"
    write_table(train, 200)
    write_table(test, 50)
    spec = digits(
        objectives=[{"metric": "val_mae", "direction": "minimize"}],
        model={"layers": [{"dense": {"units": 8}}, {"dense": {"units": 1}}]},
        data={"path": str(train), "target": "price", "test": str(test)},
        training={"epochs": 8, "batchSize": 16, "optimizer": {"name": "Adam", "lr": 0.02}},
        trial=ONE_GPU,
    )
    laptop.run(spec)
    assert laptop.trials()[0]["testMetrics"]["test_mae"] < 50
    laptop.env["CUDA_VISIBLE_DEVICES"] = ""
    laptop.on_store("predict", "demo", test, "--to", "found.csv")
    assert len((laptop.folder / "found.csv").read_text().splitlines()) == 51


def test_networks_are_timed_on_the_gpu(laptop):
    hardware = {"target": "torch", "settings": {"device": "cuda"}, "networks": 12, "primitives": 10}
    limit = [{"metric": "latency", "max": "1s"}]
    spec = digits(model=cnn({"int": [4, 200]}), budget={"trials": 2}, trial=ONE_GPU)
    laptop.run(spec | {"hardware": hardware, "constraints": limit})
    assert "NVIDIA" in (laptop.run_folder / "latency.json").read_text()
    assert all(trial["measuredLatency"] > 0 for trial in laptop.trials())


def test_a_pretrained_encoder_is_slimmed(laptop):
    save_encoder(laptop.folder / "bert")
    texts = save_texts(laptop.folder)
    laptop.run(slimming(laptop.folder / "bert", texts, trial=ONE_GPU, retrain={"top": 1}))
    assert set(laptop.states()) == {"Succeeded"}
    assert laptop.trials()[-1]["testMetrics"]["test_accuracy"] > 0.9


@pytest.mark.parametrize("name", ["digits", "module", "pbt"])
def test_an_example_finds_a_good_network(laptop, name):
    laptop.on_store("run", CHECKOUT / f"examples/{name}.yaml")
    assert {trial["state"] for trial in laptop.trials(name=name)} <= {"Succeeded", "Pruned"}
    best = json.loads(laptop.on_store("best", name, "-o", "json"))
    assert best["metrics"]["val_accuracy"] > 0.9
    assert "on cuda:" in log_of(best)
