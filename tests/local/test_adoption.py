"""What a killed `nasop run` leaves, and what the next one makes of it."""

import json
import random
import shutil
import signal
import sys
import time

import pytest

from nasop.backends.local import left_behind
from tests.local.laptop import is_alive, program, wait_until_gone
from tests.testbed.processes import until

FOLDER, LOG = "${trial.checkpointDir}", "${trial.outputDir}/train.log"
REPORT = """
def report(text):
    print(text, file=open(sys.argv[3], "a") if sys.argv[3:] else sys.stdout, flush=True)
"""
SOURCES = pytest.mark.parametrize(
    "source",
    [{"args": [FOLDER]}, {"args": [FOLDER, LOG], "metrics": {"file": LOG}}],
    ids=["output", "file"],
)


def steps_of(laptop, trial):
    rows = (laptop.run_folder / "records" / trial["tag"] / "metrics.jsonl").read_text()
    return [(row["step"], row["metrics"]["loss"]) for row in map(json.loads, rows.splitlines())]


def kill(running):
    running.process.kill()
    running.process.wait()


@SOURCES
def test_a_program_that_ended_unseen_is_read_once_and_its_folder_uploaded(laptop, source):
    script = """
report("loss=3")
mark("pid-0")
wait_for("go")
report("loss=2")
Path(sys.argv[2], "model").write_text("2")
"""
    (scratch := laptop.folder / "tmp").mkdir()
    laptop.env["TMPDIR"] = str(scratch)
    spec = program(REPORT + script, trials=1, trial=source)
    running = laptop.start(spec)
    laptop.pids(running, 1)
    running.until(lambda: laptop.trials()[0]["metrics"], "the first step")
    running.process.send_signal(signal.SIGSTOP)
    laptop.allow()
    [worker] = left_behind(laptop.run_folder)
    until(lambda: not worker.is_in_use(), "the program's end")
    kill(running)

    laptop.run(spec)
    [trial] = laptop.trials()
    assert (trial["state"], trial["attempts"]) == ("Succeeded", 1)
    assert steps_of(laptop, trial) == [(1, 3), (2, 2)]
    laptop.on_store("checkpoint", "demo", "--to", "got")
    assert (laptop.folder / "got/model").read_text() == "2"
    assert not left_behind(laptop.run_folder)
    assert not list(scratch.iterdir())


def test_the_old_attempt_ends_first_and_its_last_words_count(laptop):
    script = """
    if os.path.exists("old"):
        print(f"loss=1 overlap={not os.path.exists('ended')}")
        sys.exit()
    def leave(*_):
        wait_for("go")
        print("loss=5")
        mark("ended")
        sys.exit()
    signal.signal(signal.SIGTERM, leave)
    mark("old")
    mark("pid-0")
    wait_for("never")
    """
    spec = program(script, trials=1, trial={"gracePeriod": "10m"})
    first = laptop.start(spec)
    [old] = laptop.pids(first, 1)
    kill(first)
    second = laptop.start(spec)
    second.says("still ending")
    assert is_alive(old)
    laptop.allow()
    second.finish()
    [trial] = laptop.trials()
    assert (trial["attempts"], trial["metrics"]) == (2, {"loss": 1, "overlap": 0})
    assert (laptop.run_folder / "trials/0/attempt-1.log").read_text() == "loss=5\n"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells which files are open")
def test_the_death_of_the_runner_does_not_cut_a_save_short(laptop):
    script = """
    model = Path(sys.argv[2], "model")
    if model.exists():
        print(f"loss={model.read_text()}")
        sys.exit()
    with model.open("w") as file:
        print(1, end="", file=file, flush=True)
        mark("pid-0")
        wait_for("go")
        time.sleep(0.3)
        print(2, file=file)
    wait_for("never")
    """
    spec = program(script, trials=1, trial={"args": [FOLDER]})
    running = laptop.start(spec)
    pids = laptop.pids(running, 1)
    kill(running)
    laptop.allow()
    wait_until_gone(*pids)
    laptop.run(spec)
    assert laptop.trials()[0]["metrics"] == {"loss": 12}


def test_the_workers_of_a_deleted_run_are_not_adopted(laptop):
    script = "print('loss=1' if os.path.exists('go') else 'loss=0'); mark('pid-0'); wait_for('go')"
    running = laptop.start(program(script, trials=1))
    pids = laptop.pids(running, 1)
    kill(running)
    wait_until_gone(*pids)
    shutil.rmtree(laptop.run_folder / "journal")
    laptop.allow()
    laptop.run(program(script, trials=1))
    assert [(t["attempts"], t["metrics"]) for t in laptop.trials()] == [(1, {"loss": 1})]


def test_partial_files_are_removed_by_the_next_run(laptop):
    script = "print('loss=1'); mark('pid-0'); wait_for('go'); Path(sys.argv[2], 'model').touch()"
    spec = program(script, trials=1, trial={"args": [FOLDER]})
    running = laptop.start(spec)
    pids = laptop.pids(running, 1)
    kill(running)
    wait_until_gone(*pids)
    partial = [
        laptop.run_folder / name
        for name in (
            f"journal/.nasop-{'a' * 32}",
            f"trials/0/checkpoints/000-000001/.nasop-{'b' * 32}",
            f"trials/0/checkpoints/000-000001/{'c' * 64}",
            "trials/0/.nasop-helper/tmpk3j2/0",
        )
    ]
    for path in partial:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("half")
    laptop.allow()
    laptop.run(spec)
    assert [path for path in partial if path.exists()] == []
    assert laptop.trials()[0]["checkpoint"]


def test_keep_top_leaves_only_the_folders_of_the_best(laptop_on_either_store):
    laptop = laptop_on_either_store
    script = """
    if number == 3:
        sys.exit("saves nothing")
    Path(sys.argv[2], "model").write_text(str(number))
    print(f"loss={abs(number - 1)}")
    """
    laptop.run(program(script, trials=4, trial={"args": [FOLDER]}, checkpoints={"keepTop": 1}))
    assert [path.parent.name for path in laptop.folder.rglob("trials/*/program")] == ["1"]


@pytest.mark.thorough
@SOURCES
def test_no_step_is_lost_however_often_the_runner_is_killed(laptop, source):
    script = """
saved = Path(sys.argv[2], "step")
for step in range(int(saved.read_text()) + 1 if saved.exists() else 1, 6):
    time.sleep(0.1)
    report(f"epoch={step} loss={-step}")
    saved.with_suffix(".tmp").write_text(str(step))
    saved.with_suffix(".tmp").rename(saved)
"""
    source = source | {"metrics": source.get("metrics", {}) | {"step": "epoch"}}
    spec, rng = program(REPORT + script, trials=40, parallel=4, trial=source), random.Random(0)
    for _ in range(15):
        running = laptop.start(spec)
        running.says("results are kept")
        time.sleep(rng.uniform(0, 1.5))
        kill(running)
    laptop.run(spec)
    trials = laptop.trials()
    assert [trial["state"] for trial in trials] == ["Succeeded"] * 40
    assert max(trial["attempts"] for trial in trials) > 1
    for trial in trials:
        assert steps_of(laptop, trial) == [(step, -step) for step in range(1, 6)]
        folder = laptop.run_folder / trial["checkpoint"]
        entry = json.loads((folder / "manifest.json").read_text())["entries"]["step"]
        assert (
            folder.with_name(entry.get("source", folder.name)) / entry["sha256"]
        ).read_text() == "5"
    assert {path.name for path in laptop.run_folder.rglob(".nasop-*")} <= {
        ".nasop-helper",
        ".nasop-lock",
    }
