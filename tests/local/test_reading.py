"""Watching a search, and taking what it has left."""

import csv
import io
import json
import os
import subprocess

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import nasop
import nasop_trial
from tests.local.laptop import BIN, GATED, Laptop, digits, program
from tests.testbed.processes import run

PRINTS = """
print("\\x1b[31mhello\\x1b[0m from", number)
if number == 1:
    sys.exit("=broken")
for step in 1, 2:
    print(json.dumps({"loss": params["x"] / step, "val": {"top": step}, "grads": [[1, 2], [2, 9]]}))
"""


@pytest.fixture(scope="module")
def printed(tmp_path_factory):
    with Laptop(tmp_path_factory.mktemp("printed")) as laptop:
        laptop.run(program(PRINTS, trials=3))
        return laptop


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    with Laptop(tmp_path_factory.mktemp("trained")) as laptop:
        training = {"epochs": 2, "histograms": True, "optimizer": {"lr": {"choice": [0.01, 0.02]}}}
        laptop.run(digits(training=training, trial={"resources": {"cpu": 1, "gpu": 1}}))
        return laptop


def tensorboard(laptop, trial):
    return EventAccumulator(
        str(laptop.run_folder / "records" / trial["tag"]), {"histograms": 0}
    ).Reload()


def test_a_programs_steps_are_kept_as_json_lines_csv_and_tensorboard_events(printed):
    trial = printed.trials()[0]
    x, folder = trial["parameters"]["x"], printed.run_folder / "records" / trial["tag"]
    assert trial["tag"] == f"0_x={x:.6g}"
    lines = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
    assert [line["metrics"] for line in lines] == [{"loss": x / n, "val/top": n} for n in (1, 2)]
    rows = csv.DictReader(io.StringIO((folder / "metrics.csv").read_text()))
    assert [(row["step"], float(row["loss"])) for row in rows] == [("1", x), ("2", x / 2)]
    events = tensorboard(printed, trial)
    assert [(each.step, each.value) for each in events.Scalars("val/top")] == [(1, 1), (2, 2)]
    histogram = events.Histograms("grads")[1].histogram_value
    assert (histogram.min, histogram.max, histogram.num, histogram.sum) == (1, 9, 4, 14)
    assert [count for count in histogram.bucket if count] == [1, 2, 1]


def test_trials_are_sorted_filtered_and_exported(printed):
    losses = sorted(trial["metrics"]["loss"] for trial in printed.trials() if trial["metrics"])
    [best] = printed.trials("--sort", "best", "--limit", 1)
    assert best["metrics"]["loss"] == losses[0]
    table = printed.on_store(
        "trials", "demo", "--filter", "state!=Failed", "--sort=-loss", "-o", "csv"
    )
    assert [float(row["metrics.loss"]) for row in csv.DictReader(io.StringIO(table))] == losses[
        ::-1
    ]
    assert 'did you mean "loss"' in printed.on_store("trials", "demo", "--sort", "los", status=2)

    frame = nasop.load_trials("demo", printed.store)
    assert frame["metrics.loss"].idxmin() == best["number"]
    assert frame["state"].tolist() == ["Succeeded", "Failed", "Succeeded"]


def test_runs_are_listed_and_their_logs_read(printed):
    assert printed.on_store("list").splitlines()[1].split()[:6] == [
        "demo",
        "1",
        "Succeeded",
        "3",
        "0",
        "1",
    ]
    assert printed.on_store("logs", "demo", 1) == "\x1b[31mhello\x1b[0m from 1\n=broken\n"
    assert "Trial 1 Failed as Crashed." in printed.on_store("logs", "demo")
    assert "Succeeded (TrialsDone)" in printed.on_store("watch", "demo")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("logs demo 3", "demo has no trial 3"),
        ("logs demo 0 --attempt 2", "has had only 1 attempt"),
        ("checkpoint demo", "it has saved none"),
        ("report demo --to demo.yaml/page.html", "cannot write"),
        ("stop demo --trial 9", "demo has no trial 9"),
    ],
)
def test_what_is_not_there_is_named(printed, words, message):
    assert message in printed.on_store(*words.split(), status=2)


def test_without_a_store_or_a_cluster_the_error_points_to_both(printed):
    output = printed.nasop("trials", "demo", status=2)
    assert "no usable kubeconfig" in output
    assert "--store" in output


def test_the_shell_and_kubectl_complete_commands_and_names(printed):
    words = {"COMP_WORDS": f"nasop logs --store {printed.store} d", "COMP_CWORD": "4"}
    env = printed.env | words | {"_NASOP_COMPLETE": "complete_bash"}
    assert run(BIN / "nasop", env=env).stdout == "demo\n"
    assert run(BIN / "kubectl_complete-nas", "wa", env=printed.env).stdout == "watch\n:4\n"


def test_the_best_model_comes_in_one_call_or_as_a_download(trained):
    best = json.loads(trained.on_store("best", "demo", "-o", "json"))
    model = nasop.load_model("demo", trained.store)
    scores = nasop_trial.evaluate(model, *nasop_trial.validation_split({"name": "digits"}))
    assert scores["accuracy"] == pytest.approx(best["metrics"]["val_accuracy"])

    folder = trained.folder / trained.on_store("checkpoint", "demo").strip()
    assert folder.name == f"demo-{best['number']}"
    downloaded = nasop_trial.load_model(folder)
    torch.testing.assert_close(downloaded.state_dict(), model.state_dict(), rtol=0, atol=0)
    (trained.folder / "empty").mkdir()
    run(
        BIN / "nasop",
        "checkpoint",
        "demo",
        "--store",
        trained.store,
        "--to=.",
        cwd=trained.folder / "empty",
    )
    assert sorted(os.listdir(trained.folder / "empty")) == sorted(os.listdir(folder))  # noqa: PTH208
    assert "is already there" in trained.on_store("checkpoint", "demo", status=2)

    weights = model.network.layers[1].weight.detach()
    last = tensorboard(trained, best).Histograms("weights/layers.1.weight")[-1].histogram_value
    assert (last.num, last.max) == (weights.numel(), float(weights.max()))


def test_the_trainer_tells_its_start_up_its_versions_and_its_network(trained):
    [listed] = json.loads(trained.on_store("list", "-o", "json"))
    uses = listed["status"]["spent"]["gpuHoursByUse"]
    assert min(uses["startup"], uses["useful"]) > 0
    versions = json.loads((trained.run_folder / "versions.json").read_text())
    assert versions["worker/torch"] == [torch.__version__]
    trained.on_store("report", "demo")
    assert ">dense 16</text>" in (trained.folder / "demo.html").read_text()


def test_a_running_search_is_watched_and_one_of_its_trials_stopped(laptop):
    running = laptop.start(program(GATED))
    laptop.pids(running)
    running.until(lambda: all(trial["step"] for trial in laptop.trials()), "a step of each")
    followers = [
        subprocess.Popen(
            [BIN / "nasop", *words, "--store", laptop.store], stdout=subprocess.PIPE, text=True
        )
        for words in (["watch", "demo"], ["logs", "demo", "0", "--follow"])
    ]
    watch, log = (follower.stdout for follower in followers)
    assert "results are kept in" in watch.readline()
    assert watch.readline().startswith("Running  0/2 trials done")
    assert "Asked trial 1" in laptop.on_store("stop", "demo", "--trial", 1)
    assert watch.readline().startswith("Trial 1 Pruned loss=")
    laptop.allow()
    running.finish()
    assert "Trial 0 Succeeded" in watch.read()
    assert log.read().count("loss=") == 2
    assert [follower.wait() for follower in followers] == [0, 0]
