"""TensorBoard event files: records of protocol buffers, read without TensorFlow.

The field numbers below are those of event.proto, summary.proto and tensor.proto.
"""

import re
import struct
from collections.abc import Iterator
from pathlib import PurePosixPath

import numpy as np
from numpy.typing import NDArray

from wattline.columns.column import Ints
from wattline.data_loaders import names
from wattline.data_loaders.arrays import rows_by_code
from wattline.data_loaders.durations import read_duration_key
from wattline.data_loaders.errors import LoadError, Reread
from wattline.data_loaders.formats.tfrecords import (
    CHECKSUM_BYTES,
    HEADER_BYTES,
    are_intact,
    is_header,
    plain_scalars,
    record_bounds,
)
from wattline.data_loaders.formats.tfrecords import checksum as checksum
from wattline.data_loaders.mapping_rules import Role
from wattline.data_loaders.parser import Parser, ReadContext
from wattline.data_loaders.tables import Fact, Number, SourceInfo, Tables
from wattline.data_loaders.tabular.metrics import TableColumns

_DAMAGED = "Damaged records."
_LATEST_S = 1e10  # a later wall time is no time
_WALL_TIME, _STEP, _SUMMARY, _SESSION_LOG = 1, 2, 5, 7
_STATUS, _START = 1, 1
_TAG, _SIMPLE_VALUE, _TENSOR = 1, 2, 8
_DTYPE, _SHAPE, _CONTENT = 1, 2, 4
_FLOATS = {1: ("<f", 5), 2: ("<d", 6)}  # by dtype: the layout, and the field for a plain value
# Keras repeats epoch values against iterations, in its validation file alone.
_KERAS_VALIDATION = r"evaluation_.*_vs_iterations"
_NO_CURVE = re.compile(rf"{_KERAS_VALIDATION}|hp_metric|_hparams_/.*")

_HPARAMS_TAG = b"_hparams_/session_start_info"
# From a value to its metadata, the plugin's data, their content and the session's start.
_TO_SESSION_START = (9, 1, 2, 3)
_HPARAM, _NUMBER, _TEXT, _BOOLEAN = 1, 2, 3, 4

_STEP_COLUMN, _EPOCH_COLUMN = Number("step", given="step"), Number("epoch", given="epoch")

_Fields = dict[int, int | bytes]
_Point = tuple[int, float, float, float, float, int]  # series, value, time, step, epoch, record


def is_event_file(head: bytes) -> bool:
    return is_header(head)


class EventParser(Parser):
    """Reads raw bytes, not lines. A record's number is reported as its line number."""

    def __init__(self, context: ReadContext) -> None:
        self.info = SourceInfo("TensorBoard events", "utc")
        self._limits, self._chosen = context.limits, context.choices.metrics
        parents = reversed(PurePosixPath(context.path).parts[-3:-1])
        folders = [_without_host(folder, PurePosixPath(context.path).name) for folder in parents]
        self._folder = folders[0] if folders else ""
        named = (it for folder in folders for it in names.words(folder) if it in names.SPLIT_WORDS)
        self._columns = TableColumns()
        self._split_word = next(named, context.hints.get("split", ""))
        self._numbers: list[Number] = []
        self._tags: dict[bytes, tuple[int, bool] | None] = {}
        self._pending = b""
        self._to_skip = 0
        self._record = 0
        self._facts: list[Fact] = []
        self._lost = self._has_hparams = False

    def feed(self, block: bytes, first_line: int) -> Tables:
        data = self._pending + block
        starts, ends, records = self._events(data)
        points = self._all_points(data, starts, ends, records) if len(starts) else np.empty((6, 0))
        facts, self._facts = self._facts, []
        if not points.size:
            return Tables(facts=facts)
        codes, values, time_s, step, epoch, line = points
        tags = rows_by_code(codes.astype(np.int64))
        columns = [(self._numbers[int(codes[rows[0]])], rows, values[rows]) for rows in tags]
        for position, counts in ((_STEP_COLUMN, step), (_EPOCH_COLUMN, epoch)):
            columns.append((position, rows := np.flatnonzero(~np.isnan(counts)), counts[rows]))
        templates = np.full(len(line), self._columns.template(self._split_word))
        numbers = self._columns.extracted({"line": line, "time_s": time_s}, templates, columns)
        return Tables(numbers=numbers, facts=facts)

    def finish(self, tail: bytes, line: int) -> Tables:
        if self._pending or self._to_skip:
            self.info.note("skipped", "The last record is cut off.", [self._record + 1])
        if not (self._numbers or self._has_hparams):
            raise LoadError("The TensorBoard event file holds no scalars.")
        return Tables()

    def _events(self, data: bytes) -> tuple[Ints, Ints, Ints]:
        """Return the start, the end and the record's number of each whole and intact event."""
        if self._lost:
            return np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, np.int64)
        bounds = record_bounds(data, self._to_skip)
        longest = HEADER_BYTES + self._limits.line_bytes + CHECKSUM_BYTES
        self._lost = bounds[-1] + HEADER_BYTES <= len(data)
        records = self._record + np.arange(1, len(bounds))
        self._record += len(records)
        at = bounds[-1]
        if at > len(data) and len(records):
            bounds.pop()
            if at - bounds[-1] <= longest:  # anything longer is a graph or a video, and is skipped
                at, self._record = bounds[-1], self._record - 1
        self._pending = b"" if self._lost else data[at:]
        self._to_skip = max(at - len(data), 0)
        edges = np.array(bounds if len(bounds) > 1 else [], np.int64)
        short = np.flatnonzero(np.diff(edges) <= longest)
        starts, ends = edges[short] + HEADER_BYTES, edges[short + 1] - CHECKSUM_BYTES
        intact = are_intact(data, starts, ends) if len(short) else short
        if not intact.all():
            self.info.note("skipped", _DAMAGED, records[short[~intact]].tolist())
        if self._lost:
            text = "The file is damaged here, and the rest of it cannot be read."
            self.info.note("warning", text, [self._record + 1])
        return starts[intact], ends[intact], records[short[intact]]

    def _all_points(
        self, data: bytes, starts: Ints, ends: Ints, records: Ints
    ) -> NDArray[np.float64]:
        """Return the events' points in file order, with a row for each field of a `_Point`."""
        plain = plain_scalars(data, starts, ends)
        # A tag's first event is read singly, in its turn, which names the tag's series.
        firsts = np.flatnonzero(np.diff(np.maximum.accumulate(plain.tag_ids), prepend=-1))
        in_bulk = np.ones(len(plain.events), bool)
        in_bulk[firsts[np.array([tag not in self._tags for tag in plain.tags], bool)]] = False
        singly = np.delete(np.stack([starts, ends, records]), plain.events[in_bulk], axis=1)
        found: list[_Point] = []
        for start, end, record in singly.T.tolist():
            try:
                found += self._points(data[start:end], record)
            except (IndexError, TypeError, ValueError, struct.error):
                self.info.note("skipped", _DAMAGED, [record])
        series = np.array([self._tags[tag] or (-1, False) for tag in plain.tags]).reshape(-1, 2)
        code, counts_epochs = series.T[:, plain.tag_ids]
        fields = [
            code,
            plain.value,
            np.where((plain.time_s > 0) & (plain.time_s < _LATEST_S), plain.time_s, np.nan),
            np.where(counts_epochs, np.nan, plain.step),
            np.where(counts_epochs, plain.step, np.nan),
            records[plain.events],
        ]
        bulk = np.array(fields).compress(in_bulk & (code >= 0), axis=1)
        points = np.concatenate([np.reshape(found, (-1, 6)).T, bulk], axis=1)
        return points.take(np.argsort(points[-1], kind="stable"), axis=1)

    def _points(self, event: bytes, record: int) -> list[_Point]:
        fields = dict(_fields(event))
        (time_s,) = struct.unpack("<d", _bytes(fields, _WALL_TIME) or bytes(8))
        step = float((int(fields.get(_STEP, 0)) + 2**63) % 2**64 - 2**63)
        when_s = time_s if 0 < time_s < _LATEST_S else np.nan
        if dict(_fields(_bytes(fields, _SESSION_LOG))).get(_STATUS) == _START:
            # `purge_step` writes this. TensorBoard then drops earlier points from that step on.
            values, text = {"type": "restart", "purge_step": step}, f"Started at step {step:,.0f}"
            at_s = None if np.isnan(when_s) else when_s
            self._facts.append(Fact("event", text, values, record, at_s, step))
        points = []
        for _, message in _fields(_bytes(fields, _SUMMARY)):
            value = dict(_fields(message)) if isinstance(message, bytes) else {}
            if _bytes(value, _TAG) == _HPARAMS_TAG and (settings := _hparams(value)):
                self._has_hparams = True
                self._facts.append(Fact("config", "hparams", settings, record))
            number = _scalar(value)
            if number is not None and (series := self._series_of(value)):
                place = (np.nan, step) if series[1] else (step, np.nan)
                points.append((series[0], number, when_s, *place, record))
        return points

    def _series_of(self, value: _Fields) -> tuple[int, bool] | None:
        """A value's series, and whether its step counts epochs, as Keras's `epoch_loss` does."""
        tag = _bytes(value, _TAG)
        if tag not in self._tags:
            key = tag.decode(errors="replace")
            if not self._split_word and re.fullmatch(_KERAS_VALIDATION, key):
                raise Reread(split="validation")
            usual = not (names.role_of(key) or _NO_CURVE.fullmatch(key))
            self._tags[tag] = None
            is_drawn = usual if self._chosen is None else key in self._chosen
            duration = read_duration_key(key)
            times_eval = duration and duration.split == "eval" and duration.kind != "per_step"
            if is_drawn or times_eval:
                names.check_series_count(len(self._numbers) + 1, self._limits)
                self._tags[tag] = len(self._numbers), key.startswith("epoch_") and _TENSOR in value
                role: Role = "curve" if is_drawn else "duration"
                self._numbers.append(Number(self._curve_name(key), has_decimals=True, given=role))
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


def _hparams(value: _Fields) -> dict[str, object]:
    """Return the settings of the hparams plugin, which are a map of protobuf's own Values."""
    message = b""
    for number in _TO_SESSION_START:
        value = dict(_fields(message := _bytes(value, number)))
    settings: dict[str, object] = {}
    for entry in (it for n, it in _fields(message) if n == _HPARAM and isinstance(it, bytes)):
        pair = dict(_fields(entry))
        key = _bytes(pair, 1).decode(errors="replace").replace("/", ".")
        held = dict(_fields(_bytes(pair, 2)))
        if _NUMBER in held:
            (real,) = struct.unpack("<d", _bytes(held, _NUMBER))
            settings[key] = int(real) if real.is_integer() and abs(real) < 2**53 else real
        elif _TEXT in held:
            settings[key] = _bytes(held, _TEXT).decode(errors="replace")
        else:
            settings[key] = bool(held[_BOOLEAN]) if _BOOLEAN in held else None
    return settings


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
