"""Reads a time column into seconds."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wattline.columns.column import Floats
from wattline.data_loaders.parser import ReadContext
from wattline.data_loaders.stamp_reader import StampReader, to_seconds
from wattline.data_loaders.stamps import DAY_S, parse_stamp
from wattline.data_loaders.tables import SourceInfo
from wattline.data_loaders.tabular.cells import Cells, numbers
from wattline.data_loaders.tabular.columns import TIME_UNITS
from wattline.data_loaders.tabular.time_column import EPOCH_RANGE_S, TimeColumn, epoch_scale

_SPREADSHEET_1970 = 25_569
_LATEST_S = 7.2e9  # just short of the year 2200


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
        self._stamps = StampReader(context, "table", column.clock)
        if column.clock == "utc" and not column.scale and (stamp := parse_stamp(first)):
            self._stamps.offset_s = stamp.offset_s
        self._stamps.describe(info)

    def read(self, cells: Cells) -> Floats:
        """Each row's time; NaN where it cannot be read."""
        parts = [cells.dense(name) for name in self._column.names]
        array = parts[0] if len(parts) == 1 else pc.binary_join_element_wise(*parts, " ")
        if self._column.scale:
            return self._from_numbers(array, self._column.scale)
        seconds = self._from_iso(array)
        return self._from_stamps(array) if seconds is None else seconds

    def _from_numbers(self, array: pa.Array, scale: float) -> Floats:
        read = numbers(array, self._thousands, TIME_UNITS, scale)
        seconds = read.values - _SPREADSHEET_1970 * DAY_S * (scale == DAY_S)
        earliest = -_LATEST_S if self._column.clock == "relative" else EPOCH_RANGE_S[0]
        seconds[~((seconds > earliest) & (seconds < _LATEST_S))] = np.nan
        if self._column.clock == "utc" and not pa.types.is_floating(array.type):
            rest = np.flatnonzero(read.damaged)
            seconds[rest] = self._from_stamps(array.take(rest))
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
        seconds = to_seconds(array.view(pa.int64()).to_numpy(zero_copy_only=False))
        seconds[(seconds < 0) | (seconds > _LATEST_S)] = np.nan
        return seconds

    def _from_stamps(self, array: pa.Array) -> Floats:
        seconds = self._stamps.read(pc.ascii_trim_whitespace(array.cast(pa.string())))
        if self._column.clock == "utc" and len(rest := np.flatnonzero(np.isnan(seconds))):
            # Scripts that share a marker file may each write time their own way.
            values = numbers(array.take(rest), self._thousands, {}).values.tolist()
            seconds[rest] = [value * (epoch_scale(value) or np.nan) for value in values]
        self._stamps.describe(self._info)
        return seconds
