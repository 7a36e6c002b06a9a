"""Listing, trimming and deleting runs that the real `nasop run` has made."""

import json
import shutil
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from nasop.cli import app
from nasop.client.old_runs import plan, removal, survey
from nasop.engine.state import append_events
from nasop.results import find_run
from nasop.store import FolderStore, StoreError
from nasop.store.checkpoints import fetch_temporarily
from tests.experiments import open_bucket
from tests.local.laptop import GATED, Laptop, program

pytestmark = pytest.mark.xdist_group("old runs")

# Trial 0 is the best, and 4 the worst.
SAVES = """
Path(sys.argv[2], "weights").write_bytes(bytes([number]) * 100_000)
print(f"loss={number}")
"""


def saving(trials=1, **fields):
    spec = program(SAVES, trials=trials, parallel=5, **fields)
    spec["trial"]["command"].append("${trial.checkpointDir}")
    return spec


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """The run 1, and three others that each take something from it."""
    with Laptop(tmp_path_factory.mktemp("old")) as laptop:
        laptop.run(saving(5))
        first = {"name": "demo", "run": "1"}
        path = laptop.trials()[3]["checkpoint"].partition("/default/")[2]
        member = {"decisions": {"x": 0.5}, "metrics": {"loss": 3}, "checkpoint": path}
        laptop.run(saving(run="loads", load=first | {"trial": 2}))
        laptop.run(saving(run="seeded", search={"algorithm": "random", "members": [member]}))
        laptop.run(saving(run="warm", search={"algorithm": "random", "warmStart": [first]}))
        return Path(laptop.store)


@pytest.fixture
def root(made, laptop):
    return FolderStore(shutil.copytree(made, laptop.store))


@pytest.fixture
def alone(root):
    for run in "loads", "seeded", "warm":
        shutil.rmtree(root.path / "default/demo" / run)
    return root


def nasop(root, line, status=0, env=None):
    result = CliRunner().invoke(app, [*line.split(), "--store", root.url], env=env)
    assert result.exit_code == status, result.output or result.exception
    return result.output.replace(f"{root.url}/default/", "")


def offered(root):
    """The trials of the run 1 that have a checkpoint, each of which must be whole."""
    run = find_run(root, "default", "demo", "1")
    kept = [trial for trial in run.state.trials if trial.kept]
    for trial in kept:
        fetch_temporarily(run.store, trial.kept).cleanup()
    return [trial.number for trial in kept]


def test_runs_are_listed_by_size(root):
    (root.path / "default/photos/2020").mkdir(parents=True)
    (root.path / "default/photos/2020/a.jpg").touch()
    first, *others = json.loads(nasop(root, "runs list -o json"))
    files = [file for file in (root.path / "default/demo/1").rglob("*") if file.is_file()]
    size = sum(file.stat().st_size for file in files if "/.nasop-" not in str(file))
    assert (first["run"], first["bytes"], first["inUse"], len(others)) == ("1", size, None, 3)
    assert 500_000 < first["checkpointBytes"] < size
    assert nasop(root, "runs list -A").splitlines()[1].split()[:3] == ["default", "demo", "1"]
    nasop(root, "runs delete --older-than 0s --yes")
    assert root.keys("") == ["default/photos/2020/a.jpg"]


@pytest.mark.parametrize("verb", ["trim", "delete"])
def test_without_yes_it_only_shows_what_it_would_free(alone, verb):
    before = alone.sizes("")
    shown = nasop(alone, f"runs {verb} demo")
    assert f"Would {verb} demo/1" in shown
    assert "There is nothing" in nasop(alone, f"runs {verb} --older-than 1h --yes")
    assert alone.sizes("") == before
    freed = nasop(alone, f"runs {verb} demo --yes").splitlines()[-1].removeprefix("Freed ")
    assert f"This would free {freed}" in shown
    gone = sum(size for key, size in before.items() if alone.get(key) is None)
    assert freed == f"{gone / 1024:.1f} KiB."


def test_a_trimmed_run_keeps_its_results_offers_what_is_left_and_goes_on(alone, laptop):
    before = laptop.trials()
    assert "the checkpoints of 3 trials" in nasop(alone, "runs trim demo --keep 2 --yes")
    assert offered(alone) == [0, 1]
    assert [t["metrics"] for t in laptop.trials()] == [t["metrics"] for t in before]
    assert [t["checkpoint"] for t in laptop.trials()[2:]] == [None] * 3
    assert alone.keys("default/demo/1/trials/4") == ["default/demo/1/trials/4/attempt-1.log"]
    assert "the run was trimmed" in nasop(alone, "checkpoint demo 4", status=2)
    assert "no checkpoints to spare" in nasop(alone, "runs trim demo --keep 2 --yes")
    laptop.run(saving(6))
    assert offered(alone) == [0, 1, 5]


def test_a_trim_keeps_the_weights_that_others_need_and_says_what_they_lose(root):
    output = nasop(root, "runs trim demo --run 1 --yes")
    assert offered(root) == [0, 2, 3]
    assert "Trial 2 is kept: demo/loads needs it for spec.load." in output
    assert "Trial 3 is kept: demo/seeded needs it for spec.search.members." in output
    assert "demo/warm was warm-started from it" in output


def test_a_run_is_deleted_only_after_those_that_need_it(root):
    for other in "loads", "seeded":
        assert f"demo/{other} needs it" in nasop(root, "runs delete demo --run 1 --yes", status=1)
        assert offered(root) == [0, 1, 2, 3, 4]
        nasop(root, f"runs delete demo --run {other} --yes")
    assert "demo/warm was warm-started" in nasop(root, "runs delete demo --run 1 --yes")
    assert [path.name for path in (root.path / "default/demo").iterdir()] == ["warm"]


def test_a_run_that_is_going_on_is_spared_with_all_that_it_may_inherit(alone, laptop):
    search = {"algorithm": "random", "warmStart": [{"name": "demo"}]}
    spec = saving(2, run="live", search=search)
    spec["trial"]["command"][3] = program(GATED)["trial"]["command"][3]
    running = laptop.start(spec)
    laptop.pids(running)
    output = nasop(alone, "runs delete demo --yes", status=1)
    assert "Keeping demo/live: it is going on." in output
    assert "Keeping demo/1: demo/live needs it for spec.search.warmStart." in output
    nasop(alone, "runs trim --older-than 0s --yes")
    assert offered(alone) == [0, 1, 2, 3, 4]
    laptop.allow()
    running.finish()


@pytest.mark.parametrize("verb", ["trim", "delete"])
def test_a_run_that_is_taken_up_meanwhile_is_left_alone(alone, verb):
    runs = survey.survey(alone, "default", ask=None)
    [step] = plan.plan_trim(runs, runs) if verb == "trim" else plan.plan_delete(runs, runs, False)
    other = find_run(alone, "default", "demo")
    with other.store.lock(), pytest.raises(StoreError, match="holds this run"):
        getattr(removal, verb)(step)
    append_events(other.journal, [])
    with pytest.raises(StoreError, match="has changed just now"):
        getattr(removal, verb)(step)
    assert offered(alone) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("verb", ["trim", "delete"])
def test_one_that_is_cut_short_offers_nothing_broken_and_can_be_repeated(alone, verb, monkeypatch):
    def delete(store, keys, real=FolderStore.delete):
        for key in keys:
            if key.startswith("trials/3/"):
                raise StoreError("access denied")
            real(store, [key])

    with monkeypatch.context() as patch:
        patch.setattr(FolderStore, "delete", delete)
        assert "access denied" in nasop(alone, f"runs {verb} demo --yes", status=2)
    if verb == "trim":
        assert offered(alone) == [0]
    else:
        assert "gap" in nasop(alone, "trials demo", status=2)
        assert "only if named with --run" in nasop(alone, "runs delete demo --yes", status=1)
    nasop(alone, f"runs {verb} demo --run 1 --yes")
    assert alone.keys("default/demo/1/trials/3/checkpoints") == []
    assert bool(alone.keys("")) == (verb == "trim")


def test_in_s3_a_run_without_an_end_is_spared_until_it_has_long_been_silent(alone, s3, monkeypatch):
    root = open_bucket(s3)
    keys = alone.keys("default/demo/1/journal")
    for key in [*alone.keys("default/demo/1/trials"), *keys[:1]]:
        root.put(key, alone.get(key))
    assert "it is going on" in nasop(root, "runs delete demo --yes", status=1, env=s3.env)
    later = time.time() + survey.SILENCE_SECONDS
    monkeypatch.setattr(survey, "time", SimpleNamespace(time=lambda: later))
    nasop(root, "runs delete demo --yes", env=s3.env)
    assert s3.keys() == []


def test_a_run_whose_latency_table_an_experiment_names_is_spared(alone, s3):
    root = open_bucket(s3)
    for key in alone.keys("default/demo/1/journal"):
        root.put(key, alone.get(key))
    body = {"metadata": {"name": "next"}, "spec": {"hardware": {"table": {"name": "demo"}}}}
    runs = survey.survey(root, "default", lambda _: [body])
    [step] = plan.plan_delete(runs, runs, is_named=True)
    assert step.refusal == "the experiment next names it in spec.hardware.table"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("delete --yes", "give an experiment's name, or --older-than"),
        ("delete --older-than 30 --yes", "--older-than must be"),
        ("delete --older-than 0s --run 1 --yes", "--run needs"),
        ("trim dmeo", 'did you mean "demo"'),
        ("delete demo --run 2 --yes", 'no run of "demo/2"'),
    ],
)
def test_bad_input_is_refused(made, line, message):
    assert message in nasop(FolderStore(made), f"runs {line}", status=2)
