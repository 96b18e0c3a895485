"""Stores what was parsed from one file in columns, which grow as the file does."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wattline.columns.column import Column, ColumnFolder, Floats
from wattline.columns.readings import Readings, new_readings
from wattline.columns.series import STORED_KEYS, Series, SeriesId
from wattline.data_loaders.corrections import SeriesCorrection
from wattline.data_loaders.job_info import CommandLifetime, JobInfo, Sharing
from wattline.data_loaders.tables import (
    INSTANT_POWER,
    READINGS,
    DurationId,
    Fact,
    Preview,
    SourceInfo,
    Tables,
)

MAX_EVENTS = 5_000
BATCH_ROWS = 2**20  # samples gathered for one write, since each has a fixed cost

_Table = dict[str, "pd.Series[Any]"]
_PendingReadings = dict[
    Readings, list[tuple[Floats, Floats, Floats]]
]  # arguments of `Readings.add`


class Intervals:
    """The closed intervals of one phase name, in order of their starts."""

    def __init__(self, column_folder: ColumnFolder, inferred: bool) -> None:
        self.inferred = inferred
        self._starts, self._ends, self._reach = (
            Column(column_folder),
            Column(column_folder),
            Column(column_folder),
        )

    def __len__(self) -> int:
        return len(self._starts)

    @property
    def starts_s(self) -> Floats:
        return self._starts.array

    @property
    def ends_s(self) -> Floats:
        return self._ends.array

    @property
    def reach_s(self) -> Floats:
        """The latest end up to each interval. It is sorted even where intervals overlap."""
        return self._reach.array

    def add(self, starts_s: Floats, ends_s: Floats) -> None:
        at = int(np.searchsorted(self.starts_s, starts_s.min(), "right"))
        if at < len(self) or (starts_s[1:] < starts_s[:-1]).any():
            starts_s = np.concatenate([self.starts_s[at:], starts_s])
            order = np.argsort(starts_s, kind="stable")
            starts_s, ends_s = starts_s[order], np.concatenate([self.ends_s[at:], ends_s])[order]
        before_s = self.reach_s[at - 1] if at else -np.inf
        self._starts.write(at, starts_s)
        self._ends.write(at, ends_s)
        self._reach.write(at, np.maximum(np.maximum.accumulate(ends_s), before_s))


class ParsedTables:
    """The tables of one source. Times are on the source's own clock."""

    def __init__(self, column_folder: ColumnFolder) -> None:
        self._column_folder = column_folder
        self.info = SourceInfo("unknown")
        self.gpus: dict[tuple[str, str], dict[str, Readings]] = {}  # by (host, gpu), quantity
        self.series: dict[SeriesId, Series] = {}
        self.intervals: dict[str, Intervals] = {}
        self.durations: dict[DurationId, dict[str, Column]] = {}
        # These two are set on the copies that `estimated_time` makes from the durations.
        self.estimated_bands = self.estimated_clock = False
        self.facts: list[Fact] = []
        self.events: list[Fact] = []
        self.events_left_out = 0

    def add(self, tables: Tables) -> None:
        self.add_all([tables])

    def add_all(self, pieces: Iterable[Tables]) -> None:
        pending: _PendingReadings = {}
        rows = 0
        for tables in pieces:
            if tables.samples is not None:
                self._gather_samples(_by_name(tables.samples), pending)
                rows += len(tables.samples)
            if rows >= BATCH_ROWS:
                self._write(pending)
                rows = 0
            self._add_others(tables)
        self._write(pending)

    def _write(self, pending: _PendingReadings) -> None:
        nothing = [(np.empty(0),) * 3]
        for gpu in self.gpus.values() if pending else ():
            new = {
                readings: [*map(np.concatenate, zip(*pending.pop(readings, nothing), strict=True))]
                for readings in gpu.values()
            }
            first, *others = new
            for other in others:
                other.share_times(first, new[other][0], new[first][0])
            for readings, columns in new.items():
                readings.add(*columns)

    def _add_others(self, tables: Tables) -> None:
        if tables.metrics is not None:
            self._add_metrics(_by_name(tables.metrics))
        if tables.intervals is not None:
            self._add_intervals(_by_name(tables.intervals))
        for identity, columns in tables.durations.items():
            stored = self.durations.setdefault(identity, {})
            for name, values in columns.items():
                stored.setdefault(name, Column(self._column_folder)).append(values)
        self.facts += [fact for fact in tables.facts if fact.kind != "event"]
        self.events += [fact for fact in tables.facts if fact.kind == "event"]
        self.events_left_out += len(self.events[MAX_EVENTS:])
        del self.events[MAX_EVENTS:]

    def _gather_samples(self, table: _Table, pending: _PendingReadings) -> None:
        all_times_s = _floats(table, "time_s")
        columns = {
            quantity: _floats(table, quantity)
            for quantity in (*READINGS, INSTANT_POWER)
            if quantity in table
        }
        gaps = table["after_gap"].to_numpy(bool) if "after_gap" in table else None
        all_timed = np.isfinite(all_times_s)
        all_read = {name: np.isfinite(column) & all_timed for name, column in columns.items()}
        complete = {name for name, read in all_read.items() if read.all()}
        for key, rows in _groups(table, ["host", "gpu"] if "host" in table else ["gpu"]):
            gpu = (str(key[0]) if len(key) > 1 else "", str(key[-1]))
            times_s = all_times_s[rows]
            resumed_s = times_s[:0] if gaps is None else times_s[gaps[rows] & all_timed[rows]]
            for quantity, column in columns.items():
                read = slice(None) if quantity in complete else all_read[quantity][rows]
                values = column[rows][read]
                if quantity not in self.gpus.get(gpu, ()):
                    if not len(values):
                        continue
                    self.gpus.setdefault(gpu, {})[quantity] = new_readings(
                        quantity, self._column_folder
                    )
                    self.gpus[gpu][quantity].is_mean = "is_mean" in table
                pieces = pending.setdefault(self.gpus[gpu][quantity], [])
                pieces.append((times_s[read], values, resumed_s))

    def _add_metrics(self, table: _Table) -> None:
        values, keys = _floats(table, "value"), {key: _floats(table, key) for key in STORED_KEYS}
        for (name, split, per, rank), rows in _groups(table, SeriesId._fields):
            identity = SeriesId(str(name), str(split), str(per), int(rank))
            if identity not in self.series:
                self.series[identity] = Series(self._column_folder)
            self.series[identity].add(values[rows], {key: keys[key][rows] for key in keys})

    def _add_intervals(self, table: _Table) -> None:
        starts_s, ends_s = _floats(table, "start_s"), _floats(table, "end_s")
        for (name, inferred), rows in _groups(table, ["name", "inferred"]):
            if name not in self.intervals:
                self.intervals[name] = Intervals(self._column_folder, bool(inferred))
            self.intervals[name].add(starts_s[rows], np.maximum(ends_s[rows], starts_s[rows]))

    @property
    def timed(self) -> bool:
        return self.info.clock != "none"

    @property
    def commands(self) -> list[CommandLifetime]:
        return self.info.commands if isinstance(self.info, JobInfo) else []

    @property
    def shared_gpus(self) -> dict[tuple[str, str], Sharing]:
        return self.info.shared_gpus if isinstance(self.info, JobInfo) else {}

    @property
    def span_s(self) -> tuple[float, float] | None:
        """The times of the first and the last reading, interval or timed point."""
        spans = [(i.start_s, i.end_s) for i in self.info.open_intervals]
        spans += [(command.start_s, command.end_s) for command in self.commands]
        spans += [(i.starts_s[0], i.reach_s[-1]) for i in self.intervals.values()]
        spans += [
            series.bounds("time_s") for series in self.series.values() if series.has("time_s")
        ]
        spans += [(r.times_s[0], r.times_s[-1]) for gpu in self.gpus.values() for r in gpu.values()]
        if not spans:
            return None
        return float(min(start for start, _ in spans)), float(max(end for _, end in spans))


@dataclass(frozen=True, eq=False)
class Source:
    """One file of a run: what was parsed from it, or why nothing was."""

    name: str
    parsed: ParsedTables
    growing: bool = False
    error: str | None = None
    preview: Preview | None = None
    written_at: float = 0.0  # when the file was last written, in Unix time
    corrections: tuple[SeriesCorrection, ...] = ()
    caveat: str | None = None  # a warning about how the file was obtained

    @cached_property
    def span_s(self) -> tuple[float, float] | None:
        """The span of `parsed`, worked out once, since each file is compared with many others."""
        return self.parsed.span_s


def _by_name(frame: pd.DataFrame) -> _Table:
    """Returns a frame's columns. Looking each up by name would cost more than a small file does."""
    return {str(name): column for name, column in frame.items()}


def _length(table: _Table) -> int:
    return max(map(len, table.values()), default=0)


def _floats(table: _Table, column: str) -> Floats:
    if column not in table:
        return np.full(_length(table), np.nan)
    return table[column].to_numpy(np.float64)


def _groups(
    table: _Table, columns: Sequence[str]
) -> Iterator[tuple[tuple[Any, ...], NDArray[np.intp] | slice]]:
    """Yields each distinct key with its rows, in order of first appearance."""
    if not _length(table):
        return
    codes = np.zeros(_length(table), np.int64)
    coded = [_codes_and_labels(table[name].array) for name in columns]
    for column_codes, labels in coded:
        codes *= len(labels)
        codes += column_codes
        codes += 1
    groups: list[NDArray[np.intp] | slice]
    if cycle := _cycle_length(codes):
        groups, firsts = [slice(first, None, cycle) for first in range(cycle)], list(range(cycle))
    else:
        # NumPy sorts short integers by radix, in linear time.
        order = np.argsort(codes.astype(np.min_scalar_type(codes.max())), kind="stable")
        parts = np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)
        parts.sort(key=lambda rows: rows[0])
        groups, firsts = list(parts), [rows[0] for rows in parts]
    keys = zip(*([labels[code] for code in own[firsts]] for own, labels in coded), strict=True)
    yield from zip(keys, groups, strict=True)


def _codes_and_labels(column: Any) -> tuple[NDArray[Any], list[Any]]:
    """Returns each row's place among the column's distinct values. NaN is the last, at -1."""
    if isinstance(column, pd.Categorical):
        return column.codes, [*column.categories.tolist(), np.nan]
    codes, labels = pd.factorize(np.asarray(column))
    return codes, [*labels.tolist(), np.nan]


def _cycle_length(codes: NDArray[np.int64]) -> int:
    """The number of keys if they repeat in a fixed order, as GPUs in a log do; otherwise 0."""
    cycle = len(np.unique(codes[:256]))
    return cycle if np.array_equal(codes[cycle:], codes[:-cycle]) else 0
