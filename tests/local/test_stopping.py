"""Stopping a run, and running it again."""

import os
import signal
from pathlib import Path

import pytest

from tests.local.laptop import GATED, is_alive, program, wait_until_gone

DEAF = """
signal.signal(signal.SIGTERM, signal.SIG_IGN)
child = subprocess.Popen(["sleep", "1000"])
mark("family", f"{os.getpid()} {child.pid}")
wait_for("never")
"""


def start_with_hangups(laptop, spec, handling):
    """Otherwise it would inherit that from however pytest was started."""
    before = signal.signal(signal.SIGHUP, handling)
    try:
        return laptop.start(spec)
    finally:
        signal.signal(signal.SIGHUP, before)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_stops_all_and_leaves_no_flag(laptop, number):
    spec = program(GATED, trials=3)
    running = start_with_hangups(laptop, spec, signal.SIG_DFL)
    pids = laptop.pids(running)
    os.killpg(running.process.pid, number)
    assert "Run it again to go on." in running.finish()
    assert not any(map(is_alive, pids))
    assert laptop.states() == ["Paused"] * 2
    assert not list(Path(laptop.store).rglob(".env.json"))

    laptop.allow()
    laptop.run(spec)
    attempts = [(trial["state"], trial["attempts"]) for trial in laptop.trials()]
    assert attempts == [("Succeeded", 2), ("Succeeded", 2), ("Succeeded", 1)]


def test_under_nohup_a_search_outlives_its_terminal(laptop):
    running = start_with_hangups(laptop, program(GATED, trials=3), signal.SIG_IGN)
    laptop.pids(running)
    os.killpg(running.process.pid, signal.SIGHUP)
    laptop.allow()
    running.finish()
    assert laptop.states() == ["Succeeded"] * 3


def test_a_second_ctrl_c_does_not_wait_out_the_grace_period(laptop):
    running = laptop.start(program(DEAF, trials=1, trial={"gracePeriod": "1h"}))
    family = laptop.marked(running, "family").split()
    running.process.send_signal(signal.SIGINT)
    running.says("Stopping for Ctrl-C")
    running.process.send_signal(signal.SIGINT)
    assert "Killed the trials" in running.finish()
    wait_until_gone(*family)


def test_the_runs_stop_file_stops_it_until_resume(laptop_on_either_store):
    laptop, spec = laptop_on_either_store, program(GATED)
    running = laptop.start(spec)
    laptop.pids(running)
    laptop.on_store("stop", "demo")
    assert f"Stopped by {laptop.store}/default/demo/1/.env.json" in running.finish()
    laptop.allow()
    assert "Clear the flag" in laptop.run(spec)
    assert laptop.states() == ["Paused"] * 2

    assert "Still stopped" not in laptop.on_store("resume", "demo")
    laptop.run(spec)
    assert laptop.states() == ["Succeeded"] * 2


@pytest.mark.thorough
def test_resume_names_the_flags_that_it_does_not_clear(laptop):
    spec = program(GATED)
    running = laptop.start(spec)
    laptop.pids(running)
    laptop.on_store("stop", "--all")
    assert f"Stopped by {laptop.store}/.env.json" in running.finish()
    laptop.allow()
    assert f"Still stopped by {laptop.store}/.env.json" in laptop.on_store("resume", "demo")

    (laptop.run_folder / ".env.json").write_text('{"REVIVE_STOP": true}')
    assert f"Still stopped by {laptop.run_folder}/" in laptop.on_store("resume", "--all")
    laptop.run(spec | {"stop": True})
    assert "Still stopped by spec.stop" in laptop.on_store("resume", "demo")
    assert "Stopped by spec.stop." in laptop.run(spec | {"stop": True})
    assert laptop.states() == ["Paused"] * 2
    laptop.run(spec)
    assert laptop.states() == ["Succeeded"] * 2


def test_an_odd_stop_file_is_reported_and_stops_nothing(laptop):
    running = laptop.start(program(GATED))
    laptop.pids(running)
    for text, problem in ('{"stop": tr', "half-written"), ("[true]", "holds a list"):
        (laptop.run_folder / ".env.json").write_text(text)
        running.says(problem)
    laptop.allow()
    running.finish()
    assert [(t["state"], t["attempts"]) for t in laptop.trials()] == [("Succeeded", 1)] * 2


def test_a_run_goes_on_refuses_a_change_and_gets_a_neighbour(laptop):
    laptop.run(program())
    before = laptop.trials()
    laptop.run(program(trials=3))
    after = laptop.trials()
    assert (after[:2], len(after)) == (before, 3)

    changed = program(trials=1, parameters={"x": {"uniform": [5, 6]}})
    changed["search"]["seed"] = 1
    assert "spec.search.seed" in laptop.run(changed, status=2)
    laptop.run(changed | {"run": "wider"})
    assert [trial["parameters"]["x"] >= 5 for trial in laptop.trials()] == [True]
    assert laptop.trials("--run", "1") == after


def test_a_second_nasop_run_is_refused_and_disturbs_nothing(laptop_on_either_store):
    laptop, spec = laptop_on_either_store, program(GATED)
    running = laptop.start(spec)
    laptop.pids(running)
    assert "another `nasop run` holds this run" in laptop.run(spec, status=2)
    laptop.allow()
    running.finish()
    assert [(t["state"], t["attempts"]) for t in laptop.trials()] == [("Succeeded", 1)] * 2


SAVES_ON_SIGTERM = """
saved = Path(sys.argv[2]) / "saved"
if saved.exists():
    print(f"loss={saved.read_text()}")
    sys.exit()
def save(*_):
    mark("saving")
    wait_for("go")
    saved.write_text("0.25")
    sys.exit(1)
signal.signal(signal.SIGTERM, save)
print("loss=9")
mark("pid-0")
wait_for("never")
"""


def saving_program():
    return program(SAVES_ON_SIGTERM, trials=1, trial={"args": ["${trial.checkpointDir}"]})


def test_a_program_within_a_shell_gets_to_save_and_finds_its_folder_again(laptop_on_either_store):
    laptop, spec = laptop_on_either_store, saving_program()
    spec["trial"]["command"][:0] = ["sh", "-c", 'echo $$ > shell; "$@"; exit', "sh"]
    running = laptop.start(spec)
    laptop.pids(running, 1)
    running.process.send_signal(signal.SIGINT)
    laptop.marked(running, "saving")
    wait_until_gone(int(laptop.marked(running, "shell")))
    laptop.allow()
    running.finish()
    laptop.start(spec).finish()
    [trial] = laptop.trials()
    assert (trial["metrics"], trial["step"], trial["attempts"]) == ({"loss": 0.25}, 2, 2)


def test_a_new_attempt_waits_for_the_one_that_is_still_saving(laptop):
    first = laptop.start(saving_program())
    laptop.pids(first, 1)
    first.process.kill()
    first.process.wait()
    second = laptop.start(saving_program())
    laptop.marked(second, "saving")
    second.says("The trials of the last `nasop run` are still ending.")
    laptop.allow()
    second.finish()
    assert laptop.trials()[0]["metrics"] == {"loss": 0.25}


def test_what_programs_saved_does_not_outlast_a_run_deleted_from_s3(laptop, s3):
    laptop.use(s3)
    source = "print(f'loss={len(os.listdir(sys.argv[2]))}'); Path(sys.argv[2], 'x').touch()"
    spec = program(source, trials=1, trial={"args": ["${trial.checkpointDir}"]})
    laptop.run(spec)
    client = s3.client()
    for key in s3.keys("store"):
        client.delete_object(Bucket=s3.bucket, Key=key)
    laptop.run(spec)
    assert laptop.trials()[0]["metrics"] == {"loss": 0}


def test_resume_does_not_wait_for_a_runner_that_has_ended(laptop):
    laptop.run(program(stop=True))
    assert "still stopped by spec.stop" in laptop.on_store("resume", "demo", "--wait", status=1)
    (laptop.run_folder / ".env.json").write_text("STOP=1")
    assert "taken as a stop" in laptop.run(program())
    assert "`nasop run` has ended" in laptop.on_store("resume", "demo", "--wait", status=1)


def test_resume_tells_a_runner_that_was_killed_from_a_live_one(laptop):
    running = laptop.start(program(GATED))
    pids = laptop.pids(running)
    assert "default/demo is running." in laptop.on_store("resume", "--all", "--wait")
    running.process.kill()
    wait_until_gone(running.process.pid, *pids)
    assert "`nasop run` has ended" in laptop.on_store("resume", "--all", "--wait", status=1)
    min((laptop.run_folder / "journal").iterdir()).write_text("damaged")
    assert "warning: default/demo cannot run" in laptop.on_store("resume", "--all", "--wait")
