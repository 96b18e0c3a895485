"""Keeps a file's curves up to date with its numbers, and with what the user says about them."""

import secrets
from collections.abc import Callable
from copy import copy, deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from wattline.analysis.files.source import ParsedTables
from wattline.columns.column import ColumnFolder
from wattline.columns.series import Series, SeriesId
from wattline.data_loaders.mapping.apply import Applier, next_window
from wattline.data_loaders.mapping.formats import find_format
from wattline.data_loaders.mapping.numbers import NumberTable
from wattline.data_loaders.mapping.profile import Profile, profile_columns, sample_rows
from wattline.data_loaders.mapping.propose import follow_corrections, propose
from wattline.data_loaders.mapping.reading import FileReading
from wattline.data_loaders.mapping_rules import Mapping, combined
from wattline.data_loaders.names import check_series_count
from wattline.data_loaders.parser import ReadContext
from wattline.data_loaders.tables import CurveRows, SourceInfo

SHORT_ROWS = 2_000  # while a growing file is this short, each new line may change the guess
_MOST_QUOTED = 8
RECURS = 3  # a template is judged anew each time that it comes, up to this often

_SeriesByCurve = dict[tuple[int, int, str], Series]  # by the curve's place, rank and group
Remember = Callable[[tuple[object, ...], Callable[[], Any]], Any]


class FileCurves:
    """Turns the numbers that were extracted from one file into curves, phases and durations.

    `update` proposes how the numbers are read, with the user's mapping on top, and applies that to
    the new rows. `put_into` adds the result to the file's tables. It is cached with the numbers, so
    a correction does not parse the file again.
    """

    def __init__(self, column_folder: ColumnFolder) -> None:
        self._column_folder = column_folder
        self._proposed_for: object = None
        self._reading = FileReading([], [])
        self._start_again({})

    def _start_again(self, kept: _SeriesByCurve) -> None:
        self._applier, self._rows_done = Applier(self._reading, {key[0] for key in kept}), 0
        self._tables, self._series = ParsedTables(self._column_folder), kept
        self._is_final, self._token = False, secrets.token_hex(8)

    def update(
        self,
        table: NumberTable,
        context: ReadContext,
        ended: bool,
        remember: Remember | None = None,
        began: Callable[[], object] = lambda: None,
    ) -> bool:
        """Read the rows that are new, or all if their meaning changed. Return whether it did.

        `remember` caches what is computed for a finished file. `began` is called before any change.
        """
        counts = [min(len(table.rows(id_)), RECURS) for id_ in range(len(table.templates))]
        size = len(table) if ended or len(table) < SHORT_ROWS else len(table).bit_length()
        numbers = sum(len(template.numbers) for template in table.templates)
        wanted = size, counts, numbers, ended, context.choices, context.formats
        is_new = wanted != self._proposed_for
        if not is_new and self._rows_done == len(table):
            return False
        began()
        if is_new:
            self._proposed_for, before = wanted, self._reading
            remember = remember if ended and remember else lambda _, compute: compute()
            self._reading = _read(table, context, remember)
            # A new name changes no point. A file that has ended is read whole, to look ahead.
            if self._reading.effect != before.effect or (ended and not self._is_final):
                self._start_again(self._unchanged(before) if ended and self._is_final else {})
        while window := next_window(table, self._reading, self._rows_done, ended):
            self._rows_done += len(window)
            found = self._applier.read(window, is_last=ended and self._rows_done == len(table))
            self._tables.add(found)
            for rows in found.metrics:
                self._add(rows)
            check_series_count(len(self._series), context.limits)
        self._is_final = ended
        return True

    def _unchanged(self, before: FileReading) -> _SeriesByCurve:
        """Return the series of a finished file that the new reading would only make again."""
        if before.placing != self._reading.placing:
            return {}
        places = {
            curve.source: at
            for at, curve in enumerate(self._reading.curves)
            if curve.origins[0].number.values != "not negative"  # making it leaves a note
        }
        return {
            (places[source], rank, group): series
            for (at, rank, group), series in self._series.items()
            if (source := before.curves[at].source) in places
        }

    def _add(self, rows: CurveRows) -> None:
        first: Series | None = None
        places: dict[Any, Any] = dict(zip(rows.places, rows.places.to_numpy().T, strict=True))
        for curve, values in zip(rows.values, rows.values.to_numpy().T, strict=True):
            key = int(curve), rows.rank, rows.group  # type: ignore[call-overload]
            if key not in self._series:
                self._series[key] = Series(self._column_folder, keys_of=first)
            self._series[key].add(values, places if first is None else {})
            first = self._series[key] if first is None else first

    def put_into(self, parsed: ParsedTables) -> ParsedTables:
        """Return a file's tables with these curves, and with all else that the reading gives."""
        new, reading, own = copy(parsed), self._reading, self._tables
        new.reading, new.series, new.curves, new.curves_token = reading, {}, {}, self._token
        for (at, rank, group), series in sorted(self._series.items(), key=lambda it: it[0][0]):
            curve = reading.curves[at]
            name = f"{curve.name}_{group}" if group else curve.name
            identity = SeriesId(name, curve.series_split, curve.per, rank)
            new.series[identity], new.curves[identity] = series, curve
        new.intervals, new.durations = parsed.intervals | own.intervals, own.durations
        new.events = parsed.events + own.events
        new.events_left_out += own.events_left_out
        new.info = self._info(parsed.info, parsed.numbers)
        return new

    def _info(self, info: SourceInfo, table: NumberTable) -> SourceInfo:
        reading, own = self._reading, self._applier.info
        info = replace(info, notes=info.notes | own.notes, preview=deepcopy(info.preview))
        if reading.is_table:
            return info
        info.open_intervals, info.stamps_after_errors = own.open_intervals, own.stamps_after_errors
        if any(line.with_role("time") for line in reading.lines):
            times_s = [it.bounds("time_s")[0] for it in self._series.values() if it.has("time_s")]
            info.clock = "utc" if np.min(times_s or [0]) > 1e9 else "relative"
        elif reading.clock:
            clock = table.clocks[reading.clock]
            info.clock, info.utc_offset_s = clock.clock, clock.utc_offset_s
            info.notes |= clock.notes
            info.preview.detected |= clock.preview.detected
        once = [(line, it) for line in reading.lines for it in line.numbers if it.is_note]
        if quoted := [f"{it.label} {table.values(line.id, it.index)[0]:g}" for line, it in once]:
            text = ", ".join(quoted[:_MOST_QUOTED]) + "…" * (len(quoted) > _MOST_QUOTED)
            lines = [line.first_lines[0] for line, _ in once]
            info.note("assumed", f"Printed only once, and so not drawn: {text}.", lines)
        named = (line.preset for line in reading.drawn if line.is_framework)
        info.format = next(named, None) or info.format
        return info


def _read(table: NumberTable, context: ReadContext, remember: Remember) -> FileReading:
    """Propose a reading. The file's own mapping goes on top of its remembered format's."""
    columns = remember(("profile", len(table)), lambda: profile_columns(table))
    choices, formats = context.choices, context.formats

    def compute() -> FileReading:
        profile, own = Profile(columns, sample_rows(table)), choices.mapping or Mapping()
        reading = propose(profile, own, choices)
        if known := find_format(formats, reading):
            reading = propose(profile, own := combined([known.mapping, own]), choices)
        if choices.series:
            reading = follow_corrections(profile, own, choices, reading)
        reading.format_id = known.id if known else None
        return reading

    found: FileReading = remember(("reading", len(table), choices, formats), compute)
    return found
