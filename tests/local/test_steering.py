"""A search on this machine that is edited, added to, retried and confirmed; and its webhook."""

import sys

import pytest

from nasop.results import find_run
from nasop.store import open_store
from tests.local.laptop import GATED, program
from tests.steering import steer
from tests.webhooks import listening

HOOK = {"secretName": "hook"}


class OnLaptop:
    def __init__(self, laptop):
        self._laptop, self.trials = laptop, laptop.trials

    def write(self, script):
        (self._laptop.folder / "train.py").write_text(script)

    def apply(self, spec):
        self._spec = spec

    def nasop(self, verb, *words):
        said = self._laptop.on_store(verb, "demo", *words)
        assert "Run it again" in said
        return said

    def settle(self):
        self._laptop.run(self._spec)
        return find_run(open_store(self._laptop.store), "default", "demo").status().to_json()


def test_one_run_goes_through_a_failure_a_retry_a_new_range_a_point_and_a_confirmation(laptop):
    steer(OnLaptop(laptop), [sys.executable, "-S", "train.py"])
    assert "clearly ahead" in laptop.on_store("best", "demo")
    rows = laptop.on_store("trials", "demo").splitlines()[1:]
    marks = "[outside the space]", "[replaced by 2]", "[retry of 1]"
    assert [mark in row for mark, row in zip(marks, rows, strict=False)] == [True] * 3


def test_a_running_search_takes_a_point_as_it_is_typed_and_refuses_what_is_none(laptop):
    parameters = {"x": {"uniform": [0, 1]}, "k": {"choice": ["no", "1.10", [1, 2], False]}}
    initial = [{"x": 0.5, "k": False}]
    search = {"algorithm": "random", "initial": initial}
    running = laptop.start(
        program(GATED, 4, 1, parameters=parameters, search=search, forbid=["x > 0.9"])
    )
    laptop.pids(running, 1)
    for words, cause in [
        (["add", "demo", "y=1"], "y: no active decision has this path"),
        (["add", "demo", "x=7"], "x: "),
        (["add", "demo", "x"], "is not NAME=VALUE"),
        (["add", "demo", "x=0.95"], "is ruled out by spec.forbid[0], x > 0.9"),
        (["add", "demo", "x=.5", "k=false"], "that is the config of trial 0"),
        (["retry", "demo", "0"], "trial 0 has not ended"),
    ]:
        assert cause in laptop.on_store(*words, status=2)
    for value in "no", "1.10", "[1, 2]":
        assert "Run it again" not in laptop.on_store("add", "demo", f"k={value}", "x=3e-4")
    running.until(lambda: len(laptop.trials()) == 4, "the points to be taken")
    laptop.allow()
    running.finish()
    points = [(trial["parameters"]["k"], trial["parameters"]["x"]) for trial in laptop.trials()]
    assert points[1:] == [("no", 3e-4), ("1.10", 3e-4), ([1, 2], 3e-4)]


@pytest.mark.thorough
def test_a_mended_command_begins_a_run_without_a_result_again(laptop):
    laptop.run(program("sys.exit(1)"), status=1)
    laptop.run(program())
    assert laptop.states() == ["Failed", "Failed", "Succeeded", "Succeeded"]
    assert "cannot change within a run" in laptop.run(program("pass"), status=2)


def test_a_warm_workers_trials_are_marked_with_the_module_that_their_script_imported(laptop):
    helper = laptop.folder / "helper.py"
    helper.write_text("LOSS = 1")
    (laptop.folder / "train.py").write_text(
        "import helper\nprint(f'loss={helper.LOSS}')\nopen('helper.py', 'w').write('LOSS = 0.5')"
    )
    laptop.run(
        program(
            trials=3, parallel=1, trial={"command": [sys.executable, "train.py"], "reuse": True}
        )
    )
    first, second, third = (trial["code"] for trial in laptop.trials())
    assert first.startswith("train.py@")
    assert first != second == third


@pytest.fixture
def hook(laptop):
    with listening() as server:
        laptop.env["NASOP_WEBHOOK_URL"] = server.url
        yield server


def test_the_webhook_hears_once_of_a_stall_and_of_each_end(laptop, hook):
    spec = program(GATED, 1, webhook=HOOK | {"stalledAfter": "1s"})
    running = laptop.start(spec)
    running.until(lambda: hook.calls, "a stall")
    hook.answers.append(503)
    laptop.allow()
    running.finish()
    laptop.run(spec | {"webhook": HOOK})
    first, *_ = events = [body["event"] for _, body in hook.calls]
    assert (first, events.count("succeeded")) == ("stalled", 2)  # the first was refused
    path, body = hook.calls[-1]
    assert (path, body["name"], body["phase"]) == ("/hush-hush", "demo", "Succeeded")
    assert body["best"]["score"] == laptop.trials()[0]["metrics"]["loss"]


def test_no_redirect_is_followed_and_the_url_is_shown_and_stored_nowhere(laptop, hook):
    hook.answers.append(307)
    said = laptop.run(program("sys.exit('<!channel>')", 1, webhook=HOOK), status=1)
    [(_, body)] = hook.calls
    assert (body["event"], body["reason"]) == ("failed", "AllTrialsFailed")
    assert "<" not in body["text"]
    assert "answered with status 307, and no redirect is followed" in said
    files = (path.read_bytes() for path in laptop.run_folder.rglob("*") if path.is_file())
    assert b"hush-hush" not in b"".join(files) + said.encode()
