"""TensorBoard event files, read without TensorFlow.

The protobuf library decodes each event, except the plain scalars that `tfrecords` reads in bulk.
"""

import re
import struct
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from wattline.columns.arrays import Floats, Ints, rows_by_code
from wattline.data_loaders import names
from wattline.data_loaders.durations import read_duration_key
from wattline.data_loaders.errors import LoadError, Reread
from wattline.data_loaders.formats import tfrecords
from wattline.data_loaders.formats.tf_messages import MESSAGES
from wattline.data_loaders.formats.tfrecords import CHECKSUM_BYTES, HEADER_BYTES
from wattline.data_loaders.mapping_rules import Role
from wattline.data_loaders.parser import Parser, ReadContext
from wattline.data_loaders.tables import Fact, Number, SourceInfo, Tables
from wattline.data_loaders.tabular.cells import note_lines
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

_Point = tuple[int, float, float, float, bool, int]  # series, value, time, step, is_tensor, record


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
        self._tags: dict[bytes, int] = {}  # each one's place among the numbers; -1 if it is unread
        self._of_epochs: list[int] = []  # the places of those such as `epoch_loss`
        self._pending = b""
        self._to_skip = self._record = 0
        self._facts: list[Fact] = []
        self._lost = self._has_hparams = False

    def feed(self, block: bytes, first_line: int) -> Tables:
        data = self._pending + block
        points, facts = self._points_of(data, *self._events(data)), self._facts
        self._facts = []
        if not points.size:
            return Tables(facts=facts)
        codes, values, time_s, step, is_tensor, line = points
        tags = sorted(rows_by_code(codes.astype(np.int64)), key=lambda rows: rows[0])
        columns = [(self._numbers[int(codes[rows[0]])], rows, values[rows]) for rows in tags]
        # Keras, which writes tensors, counts epochs in the step of `epoch_loss` and its like.
        by_epoch = np.isin(codes, self._of_epochs) & (is_tensor > 0)
        for position, these in ((_STEP_COLUMN, ~by_epoch), (_EPOCH_COLUMN, by_epoch)):
            columns.append((position, np.flatnonzero(these), step[these]))
        time_s = np.where((time_s > 0) & (time_s < _LATEST_S), time_s, np.nan)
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
        note_lines(self.info, "skipped", _DAMAGED, records[short[intact == 0]])
        if self._lost:
            text = "The file is damaged here, and the rest of it cannot be read."
            self.info.note("warning", text, [self._record + 1])
        return starts[intact], ends[intact], records[short[intact]]

    def _points_of(self, data: bytes, starts: Ints, ends: Ints, records: Ints) -> Floats:
        """Return the events' points in file order, with a row for each field of a `_Point`."""
        if not len(starts):
            return np.empty(0)
        events, tags, tag_ids, *fields = tfrecords.plain_scalars(data, starts, ends)
        bulk = [np.array([*map(self._series_of, tags)])[tag_ids], *fields, records[events]]
        singly: list[_Point] = []
        for start, end, record in np.delete([starts, ends, records], events, axis=1).T.tolist():
            try:
                singly += self._points(MESSAGES["Event"].FromString(data[start:end]), record)
            except (DecodeError, struct.error):
                self.info.note("skipped", _DAMAGED, [record])
        points = np.hstack([np.reshape(singly, (-1, 6)).T, np.array(bulk)])
        order = np.argsort(points[-1], kind="stable")
        return np.asarray(points.take(order[points[0, order] >= 0], axis=1))

    def _points(self, event: Any, record: int) -> Iterator[_Point]:
        step, time_s = float(event.step), event.wall_time
        if event.session_log.status == _SESSION_STARTS:
            # `purge_step` writes this. TensorBoard then drops earlier points from that step on.
            values, text = {"type": "restart", "purge_step": step}, f"Started at step {step:,.0f}"
            at_s = time_s if 0 < time_s < _LATEST_S else None
            self._facts.append(Fact("event", text, values, record, at_s, step))
        for it in event.summary.value:
            if it.tag == _HPARAMS_TAG and (settings := _hparams(it)):
                self._has_hparams = True
                self._facts.append(Fact("config", "hparams", settings, record))
            if (value := _scalar(it)) is not None:
                yield self._series_of(it.tag), value, time_s, step, it.HasField("tensor"), record

    def _series_of(self, tag: bytes) -> int:
        if tag not in self._tags:
            key = tag.decode(errors="replace")
            if not self._split_word and re.fullmatch(_KERAS_VALIDATION, key):
                raise Reread(split="validation")
            usual = not (names.role_of(key) or _NO_CURVE.fullmatch(key))
            is_drawn = usual if self._chosen is None else key in self._chosen
            duration = read_duration_key(key)
            times_eval = duration and duration.split == "eval" and duration.kind != "per_step"
            self._tags[tag] = len(self._numbers) if is_drawn or times_eval else -1
            if is_drawn or times_eval:
                self._of_epochs += [self._tags[tag]] if key.startswith("epoch_") else []
                role: Role = "curve" if is_drawn else "duration"
                self._numbers.append(Number(self._curve_name(key), has_decimals=True, given=role))
                names.check_series_count(len(self._numbers), self._limits)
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
