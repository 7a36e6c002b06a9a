"""Metrics files, and event files that TensorBoard's own code has written."""

import json
import math
import os

import numpy as np
import pytest
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter
from tensorboard.util.tensor_util import make_tensor_proto

from nasop.sidecar.tails import CHUNK_BYTES, EventsTail, FileTail


def append(path, data):
    with path.open("ab") as file:
        file.write(data)


def write_event(folder, step, time=0.0, **values):
    def value(tag, number):
        if isinstance(number, float):
            return Summary.Value(tag=tag, simple_value=number)
        return Summary.Value(tag=tag, tensor=make_tensor_proto(number))

    summary = Summary(value=[value(*item) for item in values.items()])
    folder.mkdir(exist_ok=True, parents=True)
    with (folder / "events.out.tfevents.1").open("ab") as file:
        RecordWriter(file).write(
            Event(wall_time=time, step=step, summary=summary).SerializeToString()
        )
    return folder / "events.out.tfevents.1"


def steps(tail):
    return [json.loads(line) for line in tail.read() or []]


def test_a_file_is_followed_from_its_end_and_by_whole_lines(tmp_path):
    append(path := tmp_path / "log", b"old=1\n")
    tail = FileTail(path)
    assert tail.read() is None
    append(path, b"loss=0.1")
    assert tail.read() == []
    append(path, b"9\nlast=1")
    assert (tail.read(), tail.finish()) == ([b"loss=0.19"], [b"last=1"])


@pytest.mark.parametrize("again", [b"a=2", b"a=2\nb=3\n"])
def test_a_file_that_comes_late_and_is_rewritten_is_read_each_time(tmp_path, again):
    tail = FileTail(path := tmp_path / "log")
    assert tail.read() is None
    path.write_bytes(b"a=1")
    lines = tail.read()
    path.write_bytes(again)
    assert lines + tail.read() + tail.finish() == [b"a=1", *again.split()]


def test_a_file_that_is_rewritten_with_its_last_lines_gives_each_once(tmp_path):
    tail, lines = FileTail(path := tmp_path / "log"), []
    for content in b"1\n2\n", b"", b"1\n", b"1\n2\n3\n", b"2\n3\n4\n", b"4\n1\n1\n":
        path.write_bytes(content)
        lines += tail.read() or []
    assert lines == b"1 2 3 4 1 1".split()


def test_a_trial_that_writes_just_what_the_last_one_left_is_read(tmp_path):
    (path := tmp_path / "log").write_bytes(b"acc=1\n")
    os.utime(path, (0, 0))
    tail = FileTail(path)
    assert FileTail(path).read(is_last=True) is None
    path.write_bytes(b"acc=1\n")
    assert [tail.read(is_last=True) for _ in range(2)] == [[b"acc=1"], None]


def test_a_flood_is_read_in_pieces(tmp_path):
    tail = FileTail(path := tmp_path / "log")
    path.write_bytes(b"a=1\n" * CHUNK_BYTES)
    assert [len(lines) for lines in iter(tail.read, None)] == [CHUNK_BYTES // 4] * 4


def test_scalars_of_each_type_are_read_as_they_were_written(tmp_path):
    tail = EventsTail(tmp_path, [])
    numbers = {"f": np.float32(0.1), "d": np.array(1 / 3), "i": np.int32(-4), "l": np.int64(2**40)}
    write_event(tmp_path, 3, plain=0.3, one=np.float32([7]), half=np.float16(0.1), **numbers)
    write_event(tmp_path, 3, many=np.float32([1, 2]), text=b"1", nan=math.nan, zero=0.0)
    [step] = steps(tail)
    assert math.isnan(step.pop("nan"))
    expected = {"f": 0.1, "d": 1 / 3, "i": -4, "l": 2**40, "one": 7, "half": 0.1, "zero": 0}
    assert step == expected | {"step": 3, "plain": 0.3}


def test_an_event_is_read_once_it_is_whole_and_old_ones_never(tmp_path):
    path = write_event(tmp_path, 1, loss=9.0)
    tail = EventsTail(tmp_path, [])
    data = write_event(tmp_path, 2, loss=0.5).read_bytes()
    path.write_bytes(data[:-3])
    assert tail.read() is None
    append(path, data[-3:])
    write_event(tmp_path, 2, loss=0.25)
    assert steps(tail) == [{"step": 2, "loss": 0.5}, {"step": 2, "loss": 0.25}]


def test_a_record_that_is_no_event_or_is_damaged_is_skipped(tmp_path):
    tail, path = EventsTail(tmp_path, []), write_event(tmp_path, 1, loss=9.0)
    path.write_bytes(path.read_bytes().replace(b"loss", b"lost"))
    with path.open("ab") as file:
        RecordWriter(file).write(b"\xff not an event")
    write_event(tmp_path, 2, loss=0.5)
    assert steps(tail) == [{"step": 2, "loss": 0.5}]


def test_a_folder_tells_tags_apart_if_the_spec_names_it(tmp_path):
    tail = EventsTail(tmp_path, ["validation/loss", "accuracy"])
    write_event(tmp_path / "run/validation", 1, time=2.0, loss=0.5, accuracy=0.75)
    write_event(tmp_path / "run/train", 1, time=1.0, loss=0.25)
    assert steps(tail) == [
        {"step": 1, "train/loss": 0.25, "validation/loss": 0.5, "accuracy": 0.75}
    ]
