"""The spool of a local worker's output, and the numbers of its lines."""

import errno
import os
import time

from nasop.backends.local import spool as module
from nasop.backends.local.lines import OutputLines
from nasop.backends.local.spool import Spool


def lines_of(chunks):
    lines = OutputLines()
    return [line for chunk in chunks for line in lines.feed(chunk)] + lines.finish()


def size_of(folder):
    return sum(path.stat().st_size for path in folder.iterdir())


def test_numbers_are_times_that_rise_and_are_the_same_when_read_again(tmp_path):
    before, spool = time.time_ns(), Spool(tmp_path)
    live = lines_of([spool.append(data) for data in (b"a\nb\rc", b"d\n\n", b"e\nf")])
    numbers = [number for number, _ in live]
    assert [line for _, line in live] == [b"a", b"b", b"cd", b"e", b"f"]
    assert before - 10 < numbers[0] < numbers[-1] < time.time_ns() + 10
    assert numbers == sorted(set(numbers))
    assert lines_of(Spool(tmp_path).read()) == live


def test_numbers_rise_when_the_clock_goes_back(tmp_path):
    spool = Spool(tmp_path)
    chunks = [spool.append(b"a\nb\nc\n", at=at) for at in (1000, 1000, 500)]
    numbers = [number for number, _ in lines_of(chunks)]
    assert len(numbers) == 9
    assert numbers == sorted(set(numbers))


def test_old_output_goes_and_leaves_no_half_line(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "SEGMENT_BYTES", 200)
    spool = Spool(tmp_path)
    live = lines_of([spool.append(b"loss=%d\nloss=0\nval_" % n) for n in range(100)])
    kept = lines_of(Spool(tmp_path).read())
    assert size_of(tmp_path) < 600
    assert 4 < len(kept) < len(live)
    assert kept == live[-len(kept) :]


def test_without_a_reader_nothing_old_goes_and_it_is_still_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "SEGMENT_BYTES", 200)
    spool = Spool(tmp_path)
    spool.has_reader = False
    for n in range(1000):
        spool.append(b"loss=%d\n" % n)
    assert lines_of(Spool(tmp_path).read())[0][1] == b"loss=0"
    assert size_of(tmp_path) < 300 * module.MAX_SEGMENTS
    assert not spool.flush()


def test_what_a_full_disk_refuses_is_written_later(tmp_path, monkeypatch):
    spool, pwrite = Spool(tmp_path), os.pwrite

    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    chunks = [spool.append(b"a\n")]
    for write in refuse, lambda file, data, at: pwrite(file, data[:5], at):
        monkeypatch.setattr(os, "pwrite", write)
        chunks.append(spool.append(b"b\n"))
    assert lines_of(spool.read()) == lines_of(chunks)
    assert lines_of(Spool(tmp_path).read()) == lines_of(chunks[:1])
    monkeypatch.undo()
    assert spool.flush()
    assert lines_of(Spool(tmp_path).read()) == lines_of(chunks)
