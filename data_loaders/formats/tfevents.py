"""TensorBoard event files, read without TensorFlow.

The protobuf library decodes each event, except the plain scalars that `tfrecords` reads in bulk.
"""

import re
import struct
from pathlib import PurePosixPath
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from wattline.columns.column import Ints
from wattline.data_loaders import names
from wattline.data_loaders.arrays import rows_by_code
from wattline.data_loaders.durations import read_duration_key
from wattline.data_loaders.errors import LoadError, Reread
from wattline.data_loaders.formats import tfrecords
from wattline.data_loaders.formats.tf_messages import MESSAGES
from wattline.data_loaders.formats.tfrecords import CHECKSUM_BYTES, HEADER_BYTES
from wattline.data_loaders.mapping_rules import Role
from wattline.data_loaders.parser import Parser, ReadContext
from wattline.data_loaders.tables import Fact, Number, SourceInfo, Tables
from wattline.data_loaders.tabular.metrics import TableColumns

_DAMAGED = "Damaged records."
_LATEST_S = 1e10  # a later wall time is no time
_SESSION_STARTS = 1
_FLOATS = {1: "<f", 2: "<d"}  # the layout of each of a tensor's dtypes that can be a curve
# Keras repeats epoch values against iterations, in its validation file alone.
_KERAS_VALIDATION = r"evaluation_.*_vs_iterations"
_NO_CURVE = re.compile(rf"{_KERAS_VALIDATION}|hp_metric|_hparams_/.*")
_HPARAMS_TAG = b"_hparams_/session_start_info"
_STEP_COLUMN, _EPOCH_COLUMN = Number("step", given="step"), Number("epoch", given="epoch")

_Point = tuple[int, float, float, float, float, int]  # series, value, time, step, epoch, record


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
        bounds = tfrecords.record_bounds(data, self._to_skip)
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
        intact = tfrecords.are_intact(data, starts, ends) if len(short) else short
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
        plain = tfrecords.plain_scalars(data, starts, ends)
        # A tag's first event is read singly, in its turn, which names the tag's series.
        firsts = np.flatnonzero(np.diff(np.maximum.accumulate(plain.tag_ids), prepend=-1))
        in_bulk = np.ones(len(plain.events), bool)
        in_bulk[firsts[np.array([tag not in self._tags for tag in plain.tags], bool)]] = False
        singly = np.delete(np.stack([starts, ends, records]), plain.events[in_bulk], axis=1)
        found: list[_Point] = []
        for start, end, record in singly.T.tolist():
            try:
                found += self._points(data[start:end], record)
            except (DecodeError, struct.error):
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

    def _points(self, data: bytes, record: int) -> list[_Point]:
        event = MESSAGES["Event"].FromString(data)
        step = float(event.step)
        when_s = event.wall_time if 0 < event.wall_time < _LATEST_S else np.nan
        if event.session_log.status == _SESSION_STARTS:
            # `purge_step` writes this. TensorBoard then drops earlier points from that step on.
            values, text = {"type": "restart", "purge_step": step}, f"Started at step {step:,.0f}"
            at_s = None if np.isnan(when_s) else when_s
            self._facts.append(Fact("event", text, values, record, at_s, step))
        points = []
        for value in event.summary.value:
            if value.tag == _HPARAMS_TAG and (settings := _hparams(value)):
                self._has_hparams = True
                self._facts.append(Fact("config", "hparams", settings, record))
            number = _scalar(value)
            if number is not None and (series := self._series_of(value)):
                place = (np.nan, step) if series[1] else (step, np.nan)
                points.append((series[0], number, when_s, *place, record))
        return points

    def _series_of(self, value: Any) -> tuple[int, bool] | None:
        """A value's series, and whether its step counts epochs, as Keras's `epoch_loss` does."""
        if (tag := value.tag) not in self._tags:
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
                counts_epochs = key.startswith("epoch_") and value.HasField("tensor")
                self._tags[tag] = len(self._numbers), counts_epochs
                role: Role = "curve" if is_drawn else "duration"
                self._numbers.append(Number(self._curve_name(key), has_decimals=True, given=role))
        return self._tags[tag]

    def _curve_name(self, tag: str) -> str:
        """Name a tag's curve. `add_scalars` saves `losses/gen` as `losses` in `losses_gen/`."""
        own = self._folder.removeprefix(tag.replace("/", "_") + "_")
        if own == self._folder or own.isdigit():
            return tag
        group = names.metric_of(tag)  # such as `scores`, which only gathers the curves
        is_enough = names.metric_of(own) and (not group or group.is_common_word)
        return own if is_enough else f"{tag} {own}"


def _without_host(folder: str, file_name: str) -> str:
    """Remove the host's name, which PyTorch puts in both names, from a folder's name."""
    named = re.search(r"tfevents\.\d+\.([^.]+)", file_name)
    if named and not names.SPLIT_WORDS.get(named[1].lower()):
        folder = folder.replace(named[1], "")
    return re.sub(r"^[A-Z][a-z]{2}\d\d_\d\d-\d\d-\d\d_(?:[\w.]+-[\w.-]*|[^_]*)", "", folder)


def _hparams(value: Any) -> dict[str, object]:
    """Return the settings that the hparams plugin stored with a summary's value."""
    data = MESSAGES["HParamsData"].FromString(value.metadata.plugin_data.content)
    settings: dict[str, object] = {}
    for entry in data.session_start.hparams:
        held = next((it for _, it in entry.value.ListFields()), None)
        if isinstance(held, bytes):
            held = held.decode(errors="replace")
        elif isinstance(held, float) and held.is_integer() and abs(held) < 2**53:
            held = int(held)
        settings[entry.name.decode(errors="replace").replace("/", ".")] = held
    return settings


def _scalar(value: Any) -> float | None:
    """Return the number in a summary's value. An image, a histogram or an integer gives None."""
    if value.HasField("simple_value"):
        return float(value.simple_value)
    if (tensor := value.tensor).shape or tensor.dtype not in _FLOATS:
        return None
    if tensor.content:
        return float(struct.unpack(_FLOATS[tensor.dtype], tensor.content)[0])
    return float(next(iter(tensor.float_val or tensor.double_val), 0))
