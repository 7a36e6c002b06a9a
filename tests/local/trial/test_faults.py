"""The worker when the engine or the store lets it down."""

import signal

import pytest

from nasop.protocol import (
    EXIT_INTERRUPTED,
    MAX_REPORT_BYTES,
    Cause,
    Ending,
    ReportResponse,
    StoreAddress,
    Update,
    client,
    encode,
)
from nasop.store import layout, open_store
from nasop.store.stopfile import write_stop_file
from nasop_trial.worker import reporter, retries
from nasop_trial.worker.process import Process
from tests.checkpoints import load_checkpoint
from tests.local.trial.rig import CONTINUE, FOREVER, RUN, SILENCE, STOP, TOKEN, steps, task, until


@pytest.fixture
def endless_import(tmp_path):
    """Variables under which importing torch never ends."""
    (tmp_path / "slow").mkdir()
    (tmp_path / "slow/torch.py").write_text(
        "import time\nprint('importing', flush=True)\ntime.sleep(3600)\n"
    )
    return {"PYTHONPATH": str(tmp_path / "slow")}


def block_checkpoints(rig):
    """Puts a file where their folder must go."""
    rig.store.put(layout.checkpoints_folder(3), b"")


def test_a_claim_is_repeated_until_it_is_answered_and_ignores_proxies(rig):
    rig.on_claim = lambda claim: 503 if len(rig.claims) < 3 else 410
    proxy = rig.url.removesuffix("/workers/w")  # as a proxy, it would see a path it does not know
    assert rig.run(env={"http_proxy": proxy, "HTTP_PROXY": proxy, "no_proxy": ""}) == 0
    assert len(rig.claims) == 3
    assert len({claim.instance for claim in rig.claims}) == 1
    assert "HTTP 503" in rig.log


def test_a_worker_gives_up_on_an_engine_that_stays_away(rig, monkeypatch):
    rig.on_claim = lambda claim: 503
    monkeypatch.setattr(retries, "PATIENCE", 0.2)
    assert rig.run() == EXIT_INTERRUPTED
    assert "giving up" in rig.log


def test_a_claim_that_will_never_be_accepted_fails(rig):
    rig.on_claim = lambda claim: 400
    assert rig.run() == 1
    assert len(rig.claims) == 1


@pytest.mark.parametrize("answer", [503, SILENCE], ids=["error", "silence"])
def test_sigterm_ends_the_wait_for_a_claim(rig, answer):
    rig.on_claim = lambda claim: answer
    rig.start()
    until(lambda: rig.claims)
    rig.worker.terminate()
    assert rig.wait() == EXIT_INTERRUPTED


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_a_start_up_that_hangs(rig, endless_import, number):
    rig.start(env=endless_import)
    until(lambda: "importing" in rig.log)
    rig.worker.send_signal(number)
    assert rig.wait() == EXIT_INTERRUPTED
    assert rig.ending.result == "interrupted"


def test_heartbeats_bring_responses_during_start_up(rig, endless_import):
    rig.on_report = lambda report: STOP
    assert rig.run(env=endless_import) == 0
    assert rig.ending.result == "interrupted"


def test_a_crash_is_told_in_one_line(rig, tmp_path):
    (tmp_path / "torch.py").write_text("raise OSError('no such\\nlibrary')")
    assert rig.run(env={"PYTHONPATH": str(tmp_path)}) == 1
    assert (rig.ending.cause, rig.ending.message) == (Cause.CRASHED, "OSError: no such library")


@pytest.mark.parametrize("answer", [503, SILENCE], ids=["error", "silence"])
def test_without_the_engine_it_trains_on_and_leaves_its_outcome_in_the_store(
    rig, answer, monkeypatch
):
    monkeypatch.setattr(client, "TIMEOUT_SECONDS", 0.5)
    rig.on_report = lambda report: answer
    assert rig.run(task(epochs=3)) == 0
    left = rig.undelivered
    assert (steps(left), left.ending.result) == ([1, 2, 3], "completed")
    assert left.dataset
    assert load_checkpoint(rig.store, left.updates[-1].checkpoint)


def test_steps_that_were_not_acknowledged_arrive_when_the_engine_is_back(rig):
    def answer(report):
        if rig.updates:
            return STOP
        return CONTINUE if len(report.updates) >= 3 and rig.undelivered else 503

    rig.on_report = answer
    assert rig.run(task(epochs=FOREVER)) == 0
    sent = [step for report in rig.accepted for step in steps(report)]
    assert sent == list(range(1, len(sent) + 1))
    assert len(sent) >= 3


def test_a_long_backlog_is_sent_in_reports_that_the_engine_takes(rig):
    rig.on_report = lambda report: 413 if len(encode(report)) > MAX_REPORT_BYTES else CONTINUE
    engine = client.EngineClient(rig.url, TOKEN)
    sender = reporter.Reporter(Process(), engine, rig.root, rig.store, task(), None)
    backlog = [Update(sequence=n, checkpoint="x" * 200) for n in range(1, 5000)]
    sender.start()
    sender.send(*backlog)
    sender.finish(Ending(result="completed"))
    assert rig.updates_of(3) == backlog


@pytest.mark.parametrize("place", ["root", "store"])
def test_without_the_engine_it_obeys_a_stop_file(rig, place):
    rig.on_report = lambda report: 503
    rig.start(task(epochs=FOREVER))
    until(lambda: rig.undelivered and rig.undelivered.updates)
    write_stop_file(getattr(rig, place), True)
    assert rig.wait() == EXIT_INTERRUPTED
    assert rig.undelivered.ending.result == "interrupted"


def test_it_pauses_when_the_time_limit_runs_out(rig):
    rig.on_report = lambda report: (
        503
        if rig.updates
        else ReportResponse(action="continue", allowance=0.5 if steps(report) else None)
    )
    assert rig.run(task(epochs=FOREVER)) == EXIT_INTERRUPTED
    assert rig.undelivered.ending.result == "interrupted"
    assert "has run out" in rig.log


def test_a_report_that_will_never_be_accepted_fails_the_trial(rig):
    rig.on_report = lambda report: 400 if report.updates else CONTINUE
    assert rig.run(task(epochs=1)) == 1
    assert "refused a report" in rig.ending.message


def test_a_checkpoint_waits_for_the_store_to_come_back(rig):
    block_checkpoints(rig)
    rig.start()
    until(lambda: "trying again" in rig.log)
    assert not rig.updates
    rig.store.delete([layout.checkpoints_folder(3)])
    assert rig.wait() == 0
    assert [update.step for update in rig.updates] == [1, 2]


def test_sigterm_ends_the_wait_for_the_store_and_is_no_failure(rig):
    block_checkpoints(rig)
    rig.start(env={})
    until(lambda: "trying again" in rig.log)
    rig.worker.terminate()
    assert rig.wait() == EXIT_INTERRUPTED
    assert rig.ending.result == "interrupted"
    assert "trials/3/checkpoints" in rig.ending.message


def test_sigterm_ends_a_worker_that_has_neither_engine_nor_store(rig):
    (rig.folder / "store").write_text("not a folder")
    rig.on_report = lambda report: SILENCE
    rig.start(env={})
    until(lambda: "trying again" in rig.log)
    rig.worker.terminate()
    assert rig.wait() == EXIT_INTERRUPTED
    assert "Neither the engine nor the store" in rig.log


def test_checkpoints_reach_s3_with_the_credentials_of_the_environment(rig, s3, monkeypatch):
    address = StoreAddress(url=s3.url, run=RUN, endpoint=s3.endpoint)
    for name, value in s3.env.items():
        monkeypatch.setenv(name, value)
    assert rig.run(store=address) == 0
    store = open_store(s3.url, endpoint=s3.endpoint).child(RUN)
    assert "model.safetensors" in load_checkpoint(store, rig.updates[-1].checkpoint)


def test_a_wrong_key_shows_before_any_training(rig, s3):
    address = StoreAddress(url=s3.url, run=RUN, endpoint=s3.endpoint)
    env = {**s3.env, "AWS_SECRET_ACCESS_KEY": "mistyped"}
    assert rig.run(store=address, env=env) == EXIT_INTERRUPTED
    assert rig.ending.result == "interrupted"
    assert s3.bucket in rig.ending.message
    assert not any(report.dataset for report in rig.reports)
