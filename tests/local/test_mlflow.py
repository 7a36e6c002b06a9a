"""`nasop mlflow`, against a real tracking server."""

import secrets
import shutil

import pytest
import requests

from nasop.store import open_store
from tests.large_run import write_run
from tests.local.laptop import GATED, program
from tests.testbed.faults import FaultProxy
from tests.testbed.mlflow import mlflow_server
from tests.testbed.processes import free_port

pytestmark = pytest.mark.xdist_group("mlflow")  # so that the server starts once

CURVES = """
if number == 2:
    sys.exit("<b>broken</b>")
for extra in 2, 0, 1:
    print(json.dumps({"loss": params["x"] + extra, "top@1": 0.5, "top#1": 0.25, "../up": 1}))
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with mlflow_server(tmp_path_factory.mktemp("mlflow")) as url:
        yield url


class Tracker:
    """An experiment of its own on the server, read through the REST API."""

    def __init__(self, url, laptop):
        self.url, self.name, self._laptop = url, f"it's {secrets.token_hex(4)}", laptop
        ambient = [name for name in laptop.env if name.startswith(("MLFLOW_", "DATABRICKS_"))]
        for name in ambient:
            del laptop.env[name]
        laptop.env |= {
            "MLFLOW_DISABLE_TELEMETRY": "true",
            "MLFLOW_TRACKING_URI": url,
            "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
        }

    def copy(self, *words, status=0):
        words = "mlflow", "demo", "--experiment", self.name, *words
        return self._laptop.on_store(*words, status=status)

    def ask(self, path, **query):
        return self._answer(requests.get(f"{self.url}/api/2.0/mlflow/{path}", query, timeout=60))

    def tell(self, path, **body):
        url = f"{self.url}/api/2.0/mlflow/{path}"
        return self._answer(requests.post(url, json=body, timeout=60))

    def _answer(self, response):
        assert response.ok, response.text
        return response.json()

    @property
    def id(self):
        found = self.ask("experiments/get-by-name", experiment_name=self.name)
        return found["experiment"]["experiment_id"]

    def runs(self):
        """The searches, and then the trials by number. Each is one flat dict."""
        found = [
            run["info"]
            | {each["key"]: each["value"] for own in run["data"].values() for each in own}
            for run in self.tell("runs/search", experiment_ids=[self.id])["runs"]
        ]
        return sorted(found, key=lambda run: int(run.get("nasop.trial", -1)))

    def curve(self, run, metric="loss"):
        query = {"run_id": run["run_id"], "metric_key": metric, "max_results": 1000}
        points = self.ask("metrics/get-history", **query).get("metrics", [])
        return sorted((point["step"], point["value"]) for point in points)


@pytest.fixture
def tracker(server, laptop):
    return Tracker(server, laptop)


def test_a_run_is_copied_once_and_later_trials_are_added(laptop, tracker):
    parameters = {"x": {"uniform": [0, 1]}, "sizes": [{"choice": [8, 16]}], "a (b)": "<i>c</i>"}
    laptop.run(program(CURVES, trials=3, parameters=parameters))
    output, trials = tracker.copy(), laptop.trials()

    search, first, second, failed = before = tracker.runs()
    assert "3 trials: 3 new, 0 updated, 0 unchanged.\n" in output
    assert f"{tracker.url}/#/experiments/{tracker.id}/runs/{search['run_id']}\n" in output
    assert [run["status"] for run in before] == ["FINISHED", "FINISHED", "FINISHED", "FAILED"]
    assert search["best.loss"] == min(trial["metrics"]["loss"] for trial in trials[:2])
    for run, trial in zip([first, second], trials, strict=False):
        x = trial["parameters"]["x"]
        assert run["mlflow.parentRunId"] == search["run_id"]
        assert (run["run_name"], run["nasop.seed"]) == (trial["tag"], str(trial["seed"]))
        assert (float(run["x"]), int(run["sizes.0"])) == (x, trial["parameters"]["sizes"][0])
        assert tracker.curve(run) == [(1, x + 2), (2, x), (3, x + 1)]
        assert run["scored.loss"] == x
        assert search["start_time"] <= run["start_time"] <= run["end_time"] <= search["end_time"]
    assert sorted(value for key, value in first.items() if key.startswith("top_1-")) == [0.25, 0.5]
    assert [value for key, value in first.items() if key.startswith("a _b_-")] == ["<i>c</i>"]
    assert failed["nasop.cause"] == "Crashed"
    assert "<b>broken</b>" in failed["nasop.message"]

    with FaultProxy(tracker.url) as proxy:
        assert "3 trials: 0 new, 0 updated, 3 unchanged." in tracker.copy(
            "--tracking-uri", proxy.url
        )
    assert {path.rpartition("/")[2] for method, path in proxy.requests if method != "GET"} == {
        "search"
    }

    tracker.tell("runs/delete", run_id=failed["run_id"])
    laptop.run(program(CURVES, trials=4, parameters=parameters))
    assert "4 trials: 1 new, 0 updated, 2 unchanged, 1 deleted in MLflow." in tracker.copy()
    after = tracker.runs()
    assert [run.get("nasop.trial") for run in after] == [None, "0", "1", "3"]
    assert after[1:3] == before[1:3]
    assert after[0]["end_time"] >= after[3]["end_time"]


@pytest.mark.thorough
def test_a_running_trial_gains_its_later_steps_and_its_end(laptop, tracker):
    running = laptop.start(program(GATED, trials=1, parallel=1))
    running.until(lambda: _has_step(laptop), "the first step")
    tracker.copy()
    search, trial = tracker.runs()
    assert (search["status"], trial["status"], len(tracker.curve(trial))) == (
        "RUNNING",
        "RUNNING",
        1,
    )

    laptop.allow()
    running.finish()
    assert "1 trial: 0 new, 1 updated, 0 unchanged." in tracker.copy()
    search, trial = tracker.runs()
    x = laptop.trials()[0]["parameters"]["x"]
    assert (search["status"], trial["status"]) == ("FINISHED", "FINISHED")
    assert tracker.curve(trial) == [(1, x + 1), (2, x)]
    assert search["best.loss"] == trial["scored.loss"] == x


def _has_step(laptop):
    return (laptop.folder / "pid-0").exists() and laptop.trials()[0]["step"]


@pytest.mark.thorough
def test_a_moved_store_is_the_same_run_and_a_remade_run_another(laptop, tracker):
    laptop.run(program(trials=1))
    tracker.copy()
    laptop.store = str(shutil.move(laptop.store, laptop.folder / "moved"))
    assert "0 new" in tracker.copy()
    shutil.rmtree(laptop.store)
    laptop.run(program(trials=1))
    assert "1 new" in tracker.copy()
    assert [run.get("nasop.trial") for run in tracker.runs()] == [None, None, "0", "0"]


@pytest.mark.thorough
def test_more_trials_than_one_page_of_results_are_found_again(laptop, tracker):
    write_run(open_store(laptop.store), "demo", 1050)
    assert "1,050 trials: 1,050 new" in tracker.copy()
    assert "0 new, 0 updated, 1,050 unchanged" in tracker.copy()


@pytest.mark.thorough
def test_a_copy_that_was_cut_short_is_completed(laptop, tracker):
    laptop.run(program(CURVES, trials=8))
    with FaultProxy(tracker.url) as proxy:
        proxy.answer(503, share=0.15, seed=10)  # first at the 14th request
        assert "could not copy to MLflow" in tracker.copy("--tracking-uri", proxy.url, status=2)
    assert len(tracker.runs()) > 1
    tracker.copy()
    _, *trials = tracker.runs()
    assert [len(tracker.curve(trial)) for trial in trials] == [3, 3, 0, 3, 3, 3, 3, 3]
    assert [trial["status"] for trial in trials].count("FINISHED") == 7


def test_says_what_is_wrong_with_the_target(laptop, tracker):
    laptop.run(program(trials=1))
    closed = f"127.0.0.1:{free_port()}"
    output = tracker.copy("--tracking-uri", f"http://me:hunter2@{closed}", status=2)
    assert f"could not copy to MLflow at http://{closed}: Connection refused\n" in output
    assert "hunter2" not in output
    assert "is no tracking URI" in tracker.copy("--tracking-uri", closed, status=2)

    made = tracker.tell("experiments/create", name=tracker.name)
    tracker.tell("experiments/delete", **made)
    assert "has been deleted; restore it" in tracker.copy(status=2)
    del laptop.env["MLFLOW_TRACKING_URI"]
    assert "say where MLflow is" in tracker.copy(status=2)
