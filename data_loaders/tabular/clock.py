"""Reads a time column into seconds."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wattline.data_loaders.errors import Reread
from wattline.data_loaders.parser import ReadContext
from wattline.data_loaders.tables import SourceInfo
from wattline.data_loaders.tabular.cells import Cells, Floats, labels, numbers, quantity
from wattline.data_loaders.tabular.columns import TIME_UNITS
from wattline.data_loaders.tabular.stamps import DAY_S, NS, Day, parse_stamp
from wattline.data_loaders.tabular.time_column import EPOCH_RANGE_S, TimeColumn, epoch_scale

_SPREADSHEET_1970 = 25_569
_PERIODS_S = {"no_date": DAY_S, "no_year": 366 * DAY_S}
_LATEST_S = 7.2e9  # just short of the year 2200
_ORDER_NOTES = {
    order: f"The dates do not show whether the day or the month comes first. They were read as"
    f" {spelled}; choose the date order if that is wrong."
    for order, spelled in (("dmy", "day/month"), ("mdy", "month/day"))
}


def iso_type(column: TimeColumn) -> pa.DataType | None:
    """The type as which Arrow can read this column, if its stamps are ISO 8601."""
    if column.scale or len(column.names) > 1 or column.clock not in ("utc", "local"):
        return None
    return pa.timestamp("ns", "UTC" if column.clock == "utc" else None)


class ClockReader:
    def __init__(
        self, column: TimeColumn, first: str, thousands: str, info: SourceInfo, context: ReadContext
    ) -> None:
        """`first` is the column's first stamp, with its date."""
        self._column, self._thousands, self._info = column, thousands, info
        self._order: str | None = context.choices.date_order or context.hints.get("date_order")
        self._order_known = self._order is not None
        self._last_day: Day | None = None
        self._last_s = np.nan
        self._periods = 0
        info.clock = column.clock
        if column.clock == "utc" and not column.scale and (stamp := parse_stamp(first)):
            info.utc_offset_s = stamp.offset_s

    def read(self, cells: Cells) -> Floats:
        """Each row's time; NaN where it cannot be read."""
        parts = [cells.dense(name) for name in self._column.names]
        array = parts[0] if len(parts) == 1 else pc.binary_join_element_wise(*parts, " ")
        if self._column.scale:
            return self._from_numbers(array, self._column.scale)
        seconds = self._from_iso(array)
        return self._unwrapped(self._one_by_one(array)) if seconds is None else seconds

    def _from_numbers(self, array: pa.Array, scale: float) -> Floats:
        read = numbers(array, self._thousands, TIME_UNITS, scale)
        seconds = read.values - _SPREADSHEET_1970 * DAY_S * (scale == DAY_S)
        earliest = -_LATEST_S if self._column.clock == "relative" else EPOCH_RANGE_S[0]
        seconds[~((seconds > earliest) & (seconds < _LATEST_S))] = np.nan
        if self._column.clock == "utc" and not pa.types.is_floating(array.type):
            rest = np.flatnonzero(read.damaged)
            seconds[rest] = self._one_by_one(array.take(rest))
        return seconds

    def _from_iso(self, array: pa.Array) -> Floats | None:
        target = iso_type(self._column)
        if target is None:
            return None
        if not pa.types.is_timestamp(array.type):
            array = pc.ascii_trim_whitespace(array)
            valid, offsets, text = array.buffers()
            dashed = pa.py_buffer(text.to_pybytes().replace(b"/", b"-"))
            array = pa.Array.from_buffers(array.type, len(array), [valid, offsets, dashed])
            try:
                array = array.cast(target)
            except pa.ArrowInvalid:
                return None
        seconds: Floats = array.view(pa.int64()).to_numpy(zero_copy_only=False) / NS
        seconds[(seconds < 0) | (seconds > _LATEST_S)] = np.nan
        return seconds

    def _one_by_one(self, array: pa.Array) -> Floats:
        codes, texts = labels(array)
        seconds = np.array([self._seconds(text) for text in texts], float)[codes]
        return np.where(seconds > _LATEST_S, np.nan, seconds)

    def _seconds(self, text: str) -> float | None:
        stamp, clock = parse_stamp(text), self._column.clock
        if stamp is None:  # scripts that share a marker file may each write time their own way
            number = quantity(text, self._thousands) if clock == "utc" else None
            scale = number and epoch_scale(number[0])
            return number[0] * scale if number and scale else None
        offset_s: float | None = 0
        if clock == "utc":
            offset_s = self._info.utc_offset_s if stamp.offset_s is None else stamp.offset_s
        if offset_s is None or stamp.day.clock != ("local" if clock == "utc" else clock):
            return None
        day = self._day_number(stamp.day, text)
        if day is None:
            return None
        return float((day * DAY_S - int(offset_s)) * NS + (stamp.time_ns or 0)) / NS

    def _day_number(self, day: Day, text: str) -> int | None:
        if not self._order_known and day != self._last_day:
            self._settle_order(day, text)
            self._last_day = day
        if self._order and day.dmy != day.mdy:
            self._info.preview.detected["date_order"] = self._order
        return day.mdy if self._order == "mdy" else day.dmy

    def _settle_order(self, day: Day, text: str) -> None:
        """A part over 12 shows the order, and so does a date that moves on by one day."""
        shown = [order for order in _ORDER_NOTES if getattr(day, order) is not None]
        if len(shown) == 2 and (last := self._last_day):
            shown = [order for order in shown if getattr(day, order) - getattr(last, order) == 1]
        if len(shown) == 1:
            if self._order not in (None, shown[0]):
                raise Reread(date_order=shown[0])
            self._order, self._order_known = shown[0], True
            self._info.notes.pop(_ORDER_NOTES[shown[0]], None)
        elif day.dmy != day.mdy:
            self._order = self._order or ("mdy" if "/" in text else "dmy")
            self._info.note("warning", _ORDER_NOTES[self._order])

    def _unwrapped(self, seconds: Floats) -> Floats:
        """Carry a time of day over midnight, and a date with no year over New Year."""
        period = _PERIODS_S.get(self._column.clock)
        known = np.flatnonzero(~np.isnan(seconds))
        if period and len(known):
            steps = np.diff(seconds[known], prepend=self._last_s)
            late_row = (steps > period * 0.99) & (steps < period)
            periods = self._periods + np.cumsum((steps < -period / 2) * 1 - late_row)
            self._last_s, self._periods = seconds[known[-1]], periods[-1]
            seconds[known] += periods * period
        return seconds
