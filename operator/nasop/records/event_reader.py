"""The scalars in TensorBoard event files."""

import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, BinaryIO, NamedTuple

from nasop.records.tensorboard import checksum

MAX_EVENT_BYTES = 1 << 20  # larger ones are pictures and graphs
# By a tensor's dtype: its format, and its field unless it is packed as `tensor_content`.
# TensorBoard's `make_ndarray` would add 0.7 s of CPU and 30 MB to every program's sidecar.
_TYPES = {
    1: ("<f", "float_val"),
    2: ("<d", "double_val"),
    3: ("<i", "int_val"),
    9: ("<q", "int64_val"),
    19: ("<e", "half_val"),
}


class Scalar(NamedTuple):
    time: float
    step: int
    tag: str
    value: float


def read_scalars(file: BinaryIO) -> Iterator[Scalar]:
    """From where the file stands. It is left at the first record that is not yet whole.

    TensorBoard's own reader cannot start in mid-file, nor go on after a damaged record.
    """
    start, size = file.tell(), file.seek(0, 2)
    while file.seek(start) + 12 <= size:
        header = file.read(8)
        end = start + 16 + struct.unpack("<Q", header)[0]
        if file.read(4) != checksum(header) or end > size:
            break
        data = file.read(end - start - 16) if end - start <= MAX_EVENT_BYTES else b""
        is_sound, start = file.read(4) == checksum(data), file.seek(end)
        yield from _scalars(data) if is_sound else ()
    file.seek(start)


def _scalars(data: bytes) -> Iterator[Scalar]:
    # Here, as most programs write no event files.
    from google.protobuf.message import DecodeError
    from tensorboard.compat.proto.event_pb2 import Event

    with suppress(DecodeError, struct.error):
        event = Event.FromString(data)
        for value in event.summary.value:
            is_simple = value.HasField("simple_value")
            number = _shortest("<f", value.simple_value) if is_simple else _of_tensor(value.tensor)
            if number is not None:
                yield Scalar(event.wall_time, event.step, value.tag, number)


def _of_tensor(tensor: Any) -> float | None:
    """None unless it holds one number."""
    if tensor.dtype not in _TYPES or any(each.size != 1 for each in tensor.tensor_shape.dim):
        return None
    form, field = _TYPES[tensor.dtype]
    number = next(iter(getattr(tensor, field)), 0)
    if tensor.tensor_content:
        [number] = struct.unpack(form, tensor.tensor_content)
    elif field == "half_val":  # which holds the bits
        [number] = struct.unpack(form, struct.pack("<H", number))
    return _shortest(form, number)


def _shortest(form: str, number: float) -> float:
    """With the fewest digits that give the same bits, so that 0.1 is read as 0.1."""
    bits = struct.pack(form, number)
    for digits in range(1, 10) if form in ("<f", "<e") else ():
        with suppress(OverflowError):
            if struct.pack(form, short := float(f"{number:.{digits}g}")) == bits:
                return short
    return number
