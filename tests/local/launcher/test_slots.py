"""Any command, the control connection, and the ends of processes."""

import os
import signal
import threading

import pytest

from nasop.launcher.channel import Channel
from tests.local.launcher.driver import eventually, is_gone


def sh(script):
    return ["sh", "-c", script]


@pytest.fixture
def launcher(launch):
    return launch("--", "true", env={"KEPT": "kept", "REMOVED": "there"})


def test_a_channel_keeps_each_descriptor_with_its_message():
    one, other = Channel.pair()
    large = {"text": "x" * 1_000_000}
    sent = [({"n": 1}, None), (large, 1), ({"n": 2}, None), ({"n": 3}, 2)]
    sender = threading.Thread(target=lambda: [*(one.send(*each) for each in sent), one.close()])
    sender.start()
    for message, fd in sent:
        received, copy = other.receive()
        assert (received, copy is None) == (message, fd is None)
        if copy:
            os.close(copy)
    assert other.receive() is None
    sender.join()


def test_each_trial_has_its_own_environment_output_and_status(launcher):
    slot = launcher.slot()
    show = sh('cat; echo "$KEPT ${REMOVED-gone} ${NEW-unset}"; echo error >&2; exit 3')
    assert slot.run(show, {"NEW": "new", "REMOVED": None}) == (3, "kept gone new\nerror\n")
    slot.stop()  # ignored when idle
    assert slot.run(show) == (3, "kept there unset\nerror\n")
    assert slot.run(sh("kill -SEGV $$")).status == 139
    assert slot.run(["absent"]) == (127, "Cannot run absent: No such file or directory\n")
    assert "SigIgn:\t0000000000000000" in slot.run(["cat", "/proc/self/status"]).output
    assert launcher.exit(7) == 7


def test_nothing_of_a_trial_outlives_its_status(launcher):
    outcome = launcher.slot().run(sh("sleep 600 & echo $!; setsid sleep 600 & echo $!"))
    assert all(map(is_gone, outcome.output.split()))


def test_a_stop_waits_for_the_program_inside_a_shell(launcher):
    inner = "trap 'sleep 0.1; echo saved; exit' TERM; echo up; while :; do sleep 0.01; done"
    slot, other = launcher.slot(), launcher.slot()
    slot.start(sh(f'sh -c "{inner}"; true'))
    assert slot.line() == "up"
    assert other.run(["true"]).status == 0
    slot.stop()
    status, output = slot.finish()
    assert (status, output.split()[-1]) == (143, "saved")


def test_a_trial_is_killed_after_its_grace(launcher):
    slot = launcher.slot()
    slot.start(sh("trap '' TERM; echo up; sleep 600"), grace=0.05)
    slot.line()
    slot.stop()
    assert slot.finish().status == 137


def test_a_signal_is_only_passed_on_and_the_end_of_control_stops_the_trials(launcher):
    slot = launcher.slot()
    slot.start(sh("trap 'exit 5' TERM; echo up; while :; do sleep 0.01; done"))
    slot.line()
    for number in signal.SIGTERM, signal.SIGINT:
        launcher.process.send_signal(number)
        assert launcher.control.receive() == ({"terminating": True}, None)
    launcher.control.close()
    assert slot.finish().status == 5
    assert launcher.process.wait() == 143


@pytest.mark.parametrize("end", ["slot killed", "launcher killed", "slot closed"])
def test_trials_end_with_their_slot_or_launcher(launcher, end):
    slot = launcher.slot()
    slot.start(sh("sleep 600 & echo $PPID $$ $!; wait"))
    pids = slot.line().split()
    if end == "slot closed":
        slot.channel.close()
    else:
        os.kill(int(pids[0]) if end == "slot killed" else launcher.process.pid, signal.SIGKILL)
        last = slot.channel.receive()
        # A dying launcher's connections close first, so the slot may still get to stop its trial.
        if end == "launcher killed" and last == ({"status": 143}, None):
            last = slot.channel.receive()
        assert last is None
    eventually(lambda: all(map(is_gone, pids)))
