"""Rows as a TensorBoard event file."""

import math
import struct
from collections.abc import Iterable
from typing import Any

import google_crc32c

from nasop.protocol import Histogram
from nasop.records.rows import Row

_LAST_STEP = 2**63 - 1


def to_events(rows: Iterable[Row]) -> bytes:
    from tensorboard.compat.proto.event_pb2 import Event  # not for the commands that only read

    records = [_framed(Event(file_version="brain.Event:2").SerializeToString())]
    for row in rows:
        event = Event(wall_time=row.time, step=min(row.step, _LAST_STEP))
        add = event.summary.value.add
        for name, value in row.metrics.items():
            add(tag=name, simple_value=math.nan if value is None else value)
        for name, histogram in row.histograms.items():
            add(tag=name, histo=_fields(histogram))
        records.append(_framed(event.SerializeToString()))
    return b"".join(records)


def _fields(histogram: Histogram) -> dict[str, Any]:
    low, high, counts = histogram.low, histogram.high, histogram.counts
    limits = [low + (high - low) * ((index + 1) / len(counts)) for index in range(len(counts))]
    return {
        "min": low,
        "max": high,
        "num": sum(counts),
        "sum": histogram.total,
        "sum_squares": histogram.squares,
        "bucket_limit": limits,
        "bucket": counts,
    }


def _framed(data: bytes) -> bytes:
    """A TFRecord: its length and its data, each with a masked checksum.

    TensorBoard's `RecordWriter` sums in Python: 1 s of CPU for 200 steps with histograms.
    """
    return b"".join(part + checksum(part) for part in (struct.pack("<Q", len(data)), data))


def checksum(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)
