"""Stores what was parsed from one file in columns, which grow as the file does."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from wattline.columns.arrays import Floats, Ints, Span, enclosing, rows_by_code
from wattline.columns.column import Column, ColumnFolder
from wattline.columns.readings import READINGS_OF, Readings
from wattline.columns.series import Key, Series, SeriesId
from wattline.data_loaders.choices import Choices
from wattline.data_loaders.mapping.numbers import NumberTable
from wattline.data_loaders.mapping.reading import Curve, FileReading
from wattline.data_loaders.preview import Preview
from wattline.data_loaders.tables import (
    HOST_PARTS,
    INSTANT_POWER,
    READINGS,
    DurationId,
    Fact,
    SourceInfo,
    Tables,
)
from wattline.recorder.masking import mask

MAX_EVENTS = 5_000
BATCH_ROWS = 2**20  # samples and intervals gathered for one write, since each has a fixed cost

Devices = dict[tuple[str, str], dict[str, Readings]]  # by host and device, then by quantity
_Arrays = dict[str, Any]  # the columns of a DataFrame
_Pieces = list[tuple[Floats, ...]]  # the columns for one call of `add`, as they were gathered


class Intervals:
    """The closed intervals of one phase name, in order of their starts."""

    def __init__(self, column_folder: ColumnFolder, inferred: bool) -> None:
        self.inferred = inferred
        self._starts, self._ends, self._reach = (Column(column_folder) for _ in range(3))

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

    def rows(self, start_s: float, end_s: float) -> slice:
        """The intervals that touch a range."""
        first = int(np.searchsorted(self.reach_s, start_s))
        return slice(first, max(first, int(np.searchsorted(self.starts_s, end_s, "right"))))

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
    """Everything that was read from one file: GPU readings, curves, phases and events.

    The reader gives it `Tables` piece by piece, and it appends them to columns. Times are on the
    file's own clock, and nothing here depends on the run's other files.
    """

    def __init__(self, column_folder: ColumnFolder) -> None:
        self._column_folder = column_folder
        self.info = SourceInfo("unknown")
        self.gpus: Devices = {}
        self.host_parts: Devices = {}  # the CPU and the RAM
        self.numbers = NumberTable(column_folder)
        # `curves.FileCurves` fills in these four from the numbers.
        self.reading: FileReading | None = None
        self.series: dict[SeriesId, Series] = {}
        self.curves: dict[SeriesId, Curve] = {}
        self.curves_token = ""  # changes when earlier points or phases do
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
        """Append the reader's pieces. Many small ones are gathered, and written together."""
        samples: dict[Readings, _Pieces] = {}
        intervals: dict[Intervals, _Pieces] = {}
        rows = 0
        for tables in pieces:
            for table in tables.samples, tables.host_samples:
                if table is not None:
                    self._gather_samples(_arrays(table), samples)
                    rows += len(table)
            if tables.intervals is not None:
                self._gather_intervals(_arrays(tables.intervals), intervals)
                rows += len(tables.intervals)
            if rows >= BATCH_ROWS:
                self._write(samples, intervals)
                rows = 0
            self._add_others(tables)
        self._write(samples, intervals)

    def _write(self, samples: dict[Readings, _Pieces], intervals: dict[Intervals, _Pieces]) -> None:
        nothing: _Pieces = [(np.empty(0),) * 3]
        for gpu in self.devices if samples else ():
            new = {readings: _joined(samples.pop(readings, nothing)) for readings in gpu.values()}
            first, *others = new
            for other in others:
                other.share_times(first, new[other][0], new[first][0])
            for readings, columns in new.items():
                readings.add(*columns)
        for of_name, pieces in intervals.items():
            of_name.add(*_joined(pieces))
        intervals.clear()

    def _add_others(self, tables: Tables) -> None:
        if tables.numbers is not None:
            self.numbers.add(tables.numbers)
        for identity, columns in tables.durations.items():
            stored = self.durations.setdefault(identity, {})
            for name, values in columns.items():
                stored.setdefault(name, Column(self._column_folder)).append(values)
        # Secrets stop here, so that no page, report or message can repeat one.
        for fact in tables.facts:
            masked = replace(fact, text=mask(fact.text), values=mask(fact.values))
            (self.events if fact.kind == "event" else self.facts).append(masked)
        self.events_left_out += len(self.events[MAX_EVENTS:])
        del self.events[MAX_EVENTS // 2 : -MAX_EVENTS // 2]  # the last say how the job ended

    def _gather_samples(self, table: _Arrays, pending: dict[Readings, _Pieces]) -> None:
        """Split a table of readings by GPU and quantity, leaving out the missing values."""
        all_times_s = table["time_s"]
        columns = {it: table[it] for it in (*READINGS, INSTANT_POWER) if it in table}
        gaps = np.asarray(table["after_gap"], bool) if "after_gap" in table else None
        all_timed = np.isfinite(all_times_s)
        all_read = {name: np.isfinite(column) & all_timed for name, column in columns.items()}
        complete = {name for name, read in all_read.items() if read.all()}
        for key, rows in _groups(table, ["host", "gpu"] if "host" in table else ["gpu"]):
            gpu = (str(key[0]) if len(key) > 1 else "", str(key[-1]))
            home = self.host_parts if gpu[1].partition(" ")[0] in HOST_PARTS else self.gpus
            times_s = all_times_s[rows]
            resumed_s = times_s[:0] if gaps is None else times_s[gaps[rows] & all_timed[rows]]
            for quantity, column in columns.items():
                read_s, values = times_s, column[rows]
                if quantity not in complete:
                    read = all_read[quantity][rows]
                    read_s, values = times_s[read], values[read]
                if quantity not in home.get(gpu, ()):
                    if not len(values):
                        continue
                    readings = READINGS_OF.get(quantity, Readings)(self._column_folder)
                    readings.is_mean = "is_mean" in table
                    home.setdefault(gpu, {})[quantity] = readings
                pieces = pending.setdefault(home[gpu][quantity], [])
                pieces.append((read_s, values, resumed_s))

    def _gather_intervals(self, table: _Arrays, pending: dict[Intervals, _Pieces]) -> None:
        starts_s, ends_s = table["start_s"], np.maximum(table["end_s"], table["start_s"])
        for (name,), rows in _groups(table, ["name"]):
            if name not in self.intervals:
                inferred = bool(table["inferred"][rows][0])
                self.intervals[name] = Intervals(self._column_folder, inferred)
            pending.setdefault(self.intervals[name], []).append((starts_s[rows], ends_s[rows]))

    def series_with(self, key: Key) -> list[Series]:
        """Return the series whose points have this key, such as a time or a step."""
        return [series for series in self.series.values() if series.has(key)]

    def bounds(self, key: Key) -> Span:
        """Return the lowest and highest value of a key, such as the step, over all the series."""
        return enclosing(series.bounds(key) for series in self.series_with(key))

    @property
    def devices(self) -> list[dict[str, Readings]]:
        """The readings of each GPU, and of the CPU and the RAM."""
        return [*self.gpus.values(), *self.host_parts.values()]

    @property
    def is_host_log(self) -> bool:
        """Whether it has readings of the CPU or the RAM, and nothing else to draw."""
        return bool(self.host_parts) and not (self.gpus or self.series or self.intervals)

    @property
    def timed(self) -> bool:
        return self.info.clock != "none"

    @property
    def training_spans(self) -> list[Span]:
        """The first and the last time of each phase and each curve."""
        spans = [(i.start_s, i.end_s) for i in self.info.open_intervals]
        spans += [(i.starts_s[0], i.reach_s[-1]) for i in self.intervals.values()]
        return spans + [series.bounds("time_s") for series in self.series_with("time_s")]

    @property
    def marked_phases(self) -> list[str]:
        """The names of the phases that it states, and that are not only inferred from its lines."""
        names = [name for name, intervals in self.intervals.items() if not intervals.inferred]
        return names + [it.name for it in self.info.open_intervals if not it.inferred]

    @property
    def span_s(self) -> Span | None:
        """The times of the first and the last reading, interval or timed point."""
        spans = self.training_spans + [(it.start_s, it.end_s) for it in self.info.commands]
        on_clock = self.gpus.values() if self.info.host.is_total and self.series else self.devices
        spans += [readings.span_s for device in on_clock for readings in device.values()]
        return enclosing(spans) if spans else None


@dataclass(frozen=True, eq=False)
class Source:
    """One file of a run: what was parsed from it, or why nothing was."""

    name: str
    parsed: ParsedTables
    growing: bool = False
    error: str | None = None
    preview: Preview | None = None
    written_at: float = 0.0  # when the file was last written, in Unix time
    caveat: str | None = None  # a warning about how the file was obtained
    choices: Choices = field(default_factory=Choices)  # that it was read with

    @cached_property
    def span_s(self) -> Span:
        """Its first and last time on its own clock, or (0, 0) if it has no times."""
        return self.parsed.span_s or (0.0, 0.0)


def _joined(pieces: _Pieces) -> list[Floats]:
    return [np.concatenate(column) for column in zip(*pieces, strict=True)]


def _arrays(table: pd.DataFrame) -> _Arrays:
    return {str(name): column.values for name, column in table.items()}


def _groups(table: _Arrays, columns: list[str]) -> Iterator[tuple[list[Any], Ints | slice]]:
    """Yield each distinct value of these columns of labels with its rows, in order of appearance.

    `DataFrame.groupby` does the same, but makes a large table up to a tenth slower to read.
    """
    labelled = [pd.Categorical(table[name]) for name in columns]
    codes = labelled[0].codes
    for column in labelled[1:]:
        codes = codes.astype(int) * len(column.categories) + column.codes
    # GPUs usually take turns in a fixed order, and then no row need be copied.
    cycle = len(set(codes[:256].tolist()))
    if cycle and (codes[cycle:] == codes[:-cycle]).all():
        for first in range(cycle):
            yield [column[first] for column in labelled], slice(first, None, cycle)
        return
    for rows in sorted(rows_by_code(codes), key=lambda rows: rows[0]):
        yield [column[rows[0]] for column in labelled], rows
