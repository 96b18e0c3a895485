"""TensorBoard event files: records of protocol buffers, read without TensorFlow.

A record is its length (8 bytes), the length's checksum (4), an Event, and the Event's checksum.
The field numbers below are those of event.proto, summary.proto and tensor.proto.
"""

import re
import struct
from collections.abc import Iterator
from pathlib import PurePosixPath

import numpy as np

from wattline.data_loaders import names
from wattline.data_loaders.errors import LoadError, Reread
from wattline.data_loaders.names import SeriesName, SeriesNamer
from wattline.data_loaders.parser import Parser, ReadContext
from wattline.data_loaders.tables import Fact, SourceInfo, Split, Tables
from wattline.data_loaders.tabular.metrics import default_split, has_known_split, metric_frame

_HEADER, _CHECKSUM = 12, 4
_LONGEST_CHECKED = 4096  # longer records hold graphs and images, and checking is slow
_WALL_TIME, _STEP, _SUMMARY, _SESSION_LOG = 1, 2, 5, 7
_STATUS, _START = 1, 1
_TAG, _SIMPLE_VALUE, _TENSOR = 1, 2, 8
_DTYPE, _SHAPE, _CONTENT = 1, 2, 4
_FLOATS = {1: ("<f", 5), 2: ("<d", 6)}  # by dtype: the layout, and the field for a plain value
# Keras repeats epoch values against iterations, in its validation file alone.
_KERAS_VALIDATION = r"evaluation_.*_vs_iterations"
_NO_CURVE = re.compile(rf"{_KERAS_VALIDATION}|hp_metric|_hparams_/.*")

_Fields = dict[int, int | bytes]
_Point = tuple[int, float, float, float, float, int]  # series, value, time, step, epoch, record


def _crc_entry(value: int) -> int:
    for _ in range(8):
        value = value >> 1 ^ (0x82F63B78 if value & 1 else 0)
    return value


_CRC_TABLE = [_crc_entry(byte) for byte in range(256)]


def checksum(data: bytes) -> bytes:
    """CRC-32C, masked as TFRecord stores it."""
    crc = 0xFFFFFFFF
    for byte in data:
        crc = _CRC_TABLE[(crc ^ byte) & 0xFF] ^ crc >> 8
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def is_event_file(head: bytes) -> bool:
    return checksum(head[:8]) == head[8:_HEADER]


class EventParser(Parser):
    """Reads raw bytes, not lines. A record's number is reported as its line number."""

    def __init__(self, context: ReadContext) -> None:
        self.info = SourceInfo("TensorBoard events", "utc")
        self._limits, self._chosen = context.limits, context.choices.metrics
        parents = reversed(PurePosixPath(context.path).parts[-3:-1])
        folders = [_without_host(folder, PurePosixPath(context.path).name) for folder in parents]
        self._folder = folders[0] if folders else ""
        self._split: Split | None = next(filter(None, map(names.split_of, folders)), None)
        self._split = self._split or context.hints.get("split")
        self._namer = SeriesNamer(context.limits, self.info)
        self._series: dict[SeriesName, int] = {}
        self._tags: dict[bytes, tuple[int, bool] | None] = {}
        self._pending = b""
        self._to_skip = 0
        self._record = 0
        self._restarts: list[Fact] = []
        self._lost = False

    def feed(self, block: bytes, first_line: int) -> Tables:
        points: list[_Point] = []
        for event in self._events(block):
            try:
                points += self._points(event)
            except (IndexError, TypeError, ValueError, struct.error):
                self.info.note("skipped", "Damaged records.", [self._record])
        restarts, self._restarts = self._restarts, []
        if not points:
            return Tables(facts=restarts)
        codes, value, time_s, step, epoch, line = map(np.array, zip(*points, strict=True))
        columns = {"value": value, "time_s": time_s, "step": step, "epoch": epoch, "line": line}
        return Tables(
            metrics=metric_frame(list(self._series), codes, rank=np.full(len(line), -1), **columns),
            facts=restarts,
        )

    def finish(self, tail: bytes, line: int) -> Tables:
        if self._pending or self._to_skip:
            self.info.note("skipped", "The last record is cut off.", [self._record + 1])
        if not self._series:
            raise LoadError("The TensorBoard event file holds no scalars.")
        return Tables()

    def _events(self, block: bytes) -> Iterator[bytes]:
        data, at = self._pending + block, self._to_skip
        while not self._lost and at + _HEADER <= len(data):
            if not is_event_file(data[at : at + _HEADER]):
                self._lost = True
                text = "The file is damaged here, and the rest of it cannot be read."
                self.info.note("warning", text, [self._record + 1])
                break
            length = int.from_bytes(data[at : at + 8], "little")
            start, at_next = at + _HEADER, at + _HEADER + length + _CHECKSUM
            if at_next > len(data) and length <= self._limits.line_bytes:
                break
            self._record, at = self._record + 1, at_next
            if length <= self._limits.line_bytes:  # anything longer is a graph or a video
                event = data[start : start + length]
                if length > _LONGEST_CHECKED or checksum(event) == data[at - _CHECKSUM : at]:
                    yield event
                else:
                    self.info.note("skipped", "Damaged records.", [self._record])
        self._pending = b"" if self._lost else data[at:]
        self._to_skip = max(at - len(data), 0)

    def _points(self, event: bytes) -> list[_Point]:
        fields = dict(_fields(event))
        (time_s,) = struct.unpack("<d", _bytes(fields, _WALL_TIME) or bytes(8))
        step = float((int(fields.get(_STEP, 0)) + 2**63) % 2**64 - 2**63)
        when_s = time_s if 0 < time_s < 1e10 else np.nan
        if dict(_fields(_bytes(fields, _SESSION_LOG))).get(_STATUS) == _START:
            # `purge_step` writes this. TensorBoard then drops earlier points from that step on.
            values, text = {"type": "restart", "purge_step": step}, f"Started at step {step:,.0f}"
            at_s = None if np.isnan(when_s) else when_s
            self._restarts.append(Fact("event", text, values, self._record, at_s, step))
        points = []
        for _, message in _fields(_bytes(fields, _SUMMARY)):
            value = dict(_fields(message)) if isinstance(message, bytes) else {}
            number = _scalar(value)
            if number is not None and (series := self._series_of(value)):
                place = (np.nan, step) if series[1] else (step, np.nan)
                points.append((series[0], number, when_s, *place, self._record))
        return points

    def _series_of(self, value: _Fields) -> tuple[int, bool] | None:
        """A value's series, and whether its step counts epochs, as Keras's `epoch_loss` does."""
        tag = _bytes(value, _TAG)
        if tag not in self._tags:
            key = tag.decode(errors="replace")
            if self._split is None and re.fullmatch(_KERAS_VALIDATION, key):
                raise Reread(split="eval")
            usual = not (names.role_of(key) or _NO_CURVE.fullmatch(key))
            self._tags[tag] = None
            if usual if self._chosen is None else key in self._chosen:
                split = self._split or default_split(key)
                stated = bool(self._split) or has_known_split(key)
                series = self._namer.name(self._curve_name(key), split, stated=stated)
                code = self._series.setdefault(series, len(self._series))
                self._tags[tag] = code, key.startswith("epoch_") and _TENSOR in value
        return self._tags[tag]

    def _curve_name(self, tag: str) -> str:
        """Add to a tag the curve's own name, which `add_scalars` keeps only in the folder's."""
        own = self._folder.removeprefix(tag.replace("/", "_") + "_")
        if own == self._folder or own.isdigit():
            return tag
        group = names.metric_of(tag)  # such as `scores`, which only gathers the curves
        return (
            own if names.metric_of(own) and (not group or group.is_common_word) else f"{tag} {own}"
        )


def _without_host(folder: str, file_name: str) -> str:
    """Remove the host's name, which PyTorch puts in both names, from a folder's name."""
    named = re.search(r"tfevents\.\d+\.([^.]+)", file_name)
    if named and not names.SPLIT_WORDS.get(named[1].lower()):
        folder = folder.replace(named[1], "")
    return re.sub(r"^[A-Z][a-z]{2}\d\d_\d\d-\d\d-\d\d_(?:[\w.]+-[\w.-]*|[^_]*)", "", folder)


def _scalar(value: _Fields) -> float | None:
    if _SIMPLE_VALUE in value:
        return float(struct.unpack("<f", _bytes(value, _SIMPLE_VALUE))[0])
    tensor = dict(_fields(_bytes(value, _TENSOR)))
    if _bytes(tensor, _SHAPE) or (dtype := tensor.get(_DTYPE)) not in _FLOATS:
        return None
    layout, plain = _FLOATS[int(dtype or 0)]
    data = _bytes(tensor, _CONTENT) or _bytes(tensor, plain)
    return float(struct.unpack(layout, data)[0]) if data else 0.0


def _bytes(fields: _Fields, number: int) -> bytes:
    value = fields.get(number, b"")
    if not isinstance(value, bytes):
        raise TypeError(number)
    return value


def _fields(message: bytes) -> Iterator[tuple[int, int | bytes]]:
    at = 0
    while at < len(message):
        key, at = _varint(message, at)
        if key & 7 == 0:
            number, at = _varint(message, at)
            yield key >> 3, number
            continue
        length, at = _varint(message, at) if key & 7 == 2 else (8 if key & 7 == 1 else 4, at)
        yield key >> 3, message[at : at + length]
        at += length


def _varint(message: bytes, at: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        byte, at = message[at], at + 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, at
    raise ValueError("a varint is too long")
