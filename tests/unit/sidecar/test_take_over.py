"""A tail goes on where a killed one had got to."""

import json

from nasop.records import Row
from nasop.records.tensorboard import to_events
from nasop.sidecar.tails import EventsTail, FileTail


def successor(old, new, lines):
    new.resume(json.loads(json.dumps(old.bookmark())), lines)
    return new


def test_a_file_is_taken_over_in_the_middle_of_a_line(tmp_path):
    old = FileTail(path := tmp_path / "log")
    path.write_bytes(b"loss=3\n\xff loss=0.")
    lines = old.read()
    path.write_bytes(b"loss=3\n\xff loss=0.5\n")
    assert successor(old, FileTail(path), lines).read() == [b"\xff loss=0.5"]


def test_a_file_that_was_rewritten_meanwhile_repeats_nothing(tmp_path):
    old = FileTail(path := tmp_path / "log")
    path.write_bytes(b"loss=3\nloss=2\n")
    lines = old.read()
    path.write_bytes(b"loss=2\nloss=1\n")
    assert successor(old, FileTail(path), lines).read() == [b"loss=1"]


def test_event_files_are_taken_over(tmp_path):
    old = EventsTail(tmp_path, ["loss"])
    (tmp_path / "tfevents.1").write_bytes(to_events([Row(1, 1, 1, 1.0, {"loss": 2})]))
    lines = old.read()
    (tmp_path / "tfevents.2").write_bytes(to_events([Row(2, 2, 1, 2.0, {"loss": 1})]))
    new = successor(old, EventsTail(tmp_path, ["loss"]), lines)
    assert list(map(json.loads, new.read())) == [{"step": 2, "loss": 1}]
