"""The records of a TensorBoard event file, checked and decoded many at a time.

A record is its length (8 bytes), the length's checksum (4), an Event, and the Event's checksum.
"""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from google_crc32c import value as crc32c
from numpy.typing import NDArray

from wattline.columns.arrays import Ints

HEADER_BYTES, CHECKSUM_BYTES = 12, 4
_MASK_DELTA = 0xA282EAD8
_LONGEST_STEP_BYTES = 7
# What lies between a tag and its 32-bit float: a simple value, or a tensor with no dimensions.
_BEFORE_VALUE = (
    b"\x15",
    b"\x42\x0a\x08\x01\x12\x00\x22\x04",
    b"\x42\x0a\x08\x01\x12\x00\x2a\x04",
    b"\x42\x08\x08\x01\x2a\x04",
)


def checksum(data: bytes) -> bytes:
    """Return the CRC-32C, masked as TFRecord stores it."""
    crc: int = crc32c(data)
    return (((crc >> 15 | crc << 17) + _MASK_DELTA) & 0xFFFFFFFF).to_bytes(4, "little")


def starts_record(data: bytes) -> bool:
    """Whether a record starts here: its length matches the checksum that follows it."""
    return checksum(data[:8]) == data[8:HEADER_BYTES]


def record_bounds(data: bytes, at: int) -> list[int]:
    """Return where each record from `at` on starts, and last where the next would.

    It stops at the end of the data, which the last record may pass, or at a damaged header.
    """
    bounds = [at]
    sizes: dict[bytes, int] = {}
    while True:
        header = data[at : at + HEADER_BYTES]
        if header not in sizes:
            if not starts_record(header):
                return bounds
            sizes[header] = HEADER_BYTES + int.from_bytes(header[:8], "little") + CHECKSUM_BYTES
        at += sizes[header]
        bounds.append(at)


def are_intact(data: bytes, starts: Ints, ends: Ints) -> NDArray[np.bool_]:
    """Return whether each event matches the checksum that follows it."""
    crcs = [crc32c(data[a:b]) for a, b in zip(starts.tolist(), ends.tolist(), strict=True)]
    crc = np.array(crcs, np.uint32)
    return np.asarray((crc >> 15 | crc << 17) + np.uint32(_MASK_DELTA) == _read(data, "<u4", ends))


class PlainScalars(NamedTuple):
    """The events that hold one 32-bit scalar and nothing else, as nearly all do."""

    events: Ints  # which of the given events these are
    tags: list[bytes]
    tag_ids: Ints
    value: NDArray[np.float64]
    time_s: NDArray[np.float64]
    step: NDArray[np.float64]
    is_tensor: NDArray[np.bool_]


def plain_scalars(data: bytes, starts: Ints, ends: Ints) -> PlainScalars:
    """Decode such events, a field at a time for all of them together."""
    raw = np.frombuffer(data, np.uint8)

    def byte(at: Ints) -> Ints:
        return raw.take(at, mode="clip").astype(np.int64)

    def fills_the_rest(at: Ints, key: int) -> NDArray[np.bool_]:
        length = byte(at + 1)
        return np.asarray((byte(at) == key) & (length < 0x80) & (at + 2 + length == ends))

    at = starts + 9  # after the wall time
    in_step = byte(at) == 0x10  # a step of 0 is left out
    at, step = at + in_step, np.zeros(len(at), np.int64)
    for shift in range(0, 7 * _LONGEST_STEP_BYTES, 7):
        if not in_step.any():
            break
        part = byte(at) * in_step
        at, step, in_step = at + in_step, step | (part & 0x7F) << shift, part >= 0x80
    plain = (byte(starts) == 0x09) & ~in_step
    plain &= fills_the_rest(at, 0x2A) & fills_the_rest(at + 2, 0x0A) & (byte(at + 4) == 0x0A)
    tag_start = at + 6
    tag_end = tag_start + byte(at + 5)
    after_tag, value_at = _read(data, "<u8", tag_end), tag_end.copy()
    for form in _BEFORE_VALUE:
        found = after_tag & (256 ** len(form) - 1) == int.from_bytes(form, "little")
        value_at += found * len(form)
    plain &= (value_at > tag_end) & ((value_at + 4 == ends) | fills_the_rest(value_at + 4, 0x4A))

    events = np.flatnonzero(plain)
    offsets = np.append(np.stack([tag_start[events], tag_end[events]], axis=1), len(data))
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    tags_and_gaps = pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)
    tags = tags_and_gaps.take(np.arange(0, 2 * len(events), 2)).dictionary_encode()
    with np.errstate(invalid="ignore"):  # a signalling NaN
        value = _read(data, "<f4", value_at[events]).astype(np.float64)
    time_s, is_tensor = _read(data, "<f8", starts[events] + 1), (value_at > tag_end + 1)[events]
    named = tags.dictionary.to_pylist(), tags.indices.to_numpy()
    return PlainScalars(events, *named, value, time_s, step[events].astype(float), is_tensor)


def _read(data: bytes, dtype: str, at: Ints) -> NDArray[Any]:
    """Return the number that starts at each of these bytes. One past the end is meaningless."""
    count = len(data) - np.dtype(dtype).itemsize + 1
    numbers: NDArray[Any] = np.ndarray(count, dtype, data, strides=(1,))
    return numbers[np.minimum(at, count - 1)]
