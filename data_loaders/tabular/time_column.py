"""Finds a table's time column, with its clock and its unit, and reads it into seconds."""

from contextlib import suppress
from dataclasses import dataclass
from statistics import median

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wattline.columns.arrays import Floats
from wattline.data_loaders.choices import UNITS
from wattline.data_loaders.names import names_curve
from wattline.data_loaders.stamp_reader import StampReader, to_seconds
from wattline.data_loaders.stamps import DAY_S, NS, Stamp, parse_stamp
from wattline.data_loaders.tables import ClockKind
from wattline.data_loaders.tabular.cells import Cells, numbers
from wattline.data_loaders.tabular.columns import TIME_KEYS, TIME_UNITS, names_time, words
from wattline.data_loaders.tabular.head import TableHead

EPOCH_RANGE_S = (9e8, 4.2e9)  # 1998 to 2103
_SPREADSHEET_DAYS = (36_526, 73_000)  # 2000 to 2099
_SLOWEST_POLL_S = 90
_SPREADSHEET_1970 = 25_569
_LATEST_S = 7.2e9  # just short of the year 2200
_CLOCKS = ("utc", "local", "no_year", "no_date", "relative")  # the best first
_NO_FULL_TIME = (
    "The column {!r} has {!r}, which is not a full time. Save the times as"
    " 2025-01-31 14:05:09.250, or choose no time column and give the interval."
)


@dataclass(frozen=True)
class TimeColumn:
    names: tuple[str, ...]  # two, where date and time are apart
    clock: ClockKind
    scale: float | None = None  # seconds per unit; None where the cells are stamps
    guessed: bool = False  # nothing gives the unit


def find_time(head: TableHead, telemetry: bool) -> "ClockReader | None":
    """Return a reader for the best clock, if any. `telemetry` is true of a GPU log."""
    chosen = head.chosen("time")
    columns = (
        _stamp_column(head, name) or _number_column(head, name, telemetry, chosen is not None)
        for name in (head.names if chosen is None else chosen)
    )
    found = [it for it in columns if it and (telemetry or chosen or not _are_durations(head, it))]
    if chosen and not found:
        example = next(iter(head.texts(chosen[0])), "")
        head.refuse(f"The column {chosen[0]!r} holds no times: it starts with {example[:40]!r}.")
    if not found:
        for name in filter(names_time, head.names if telemetry and chosen is None else ()):
            if not head.is_numeric(name):
                head.refuse(_NO_FULL_TIME.format(name, head.texts(name)[0][:40]))
        return None
    best = min(found, key=lambda column: _preference(head, column))
    _state_assumptions(head, best, telemetry)
    return ClockReader(head, best)


def epoch_scale(value: float) -> float | None:
    """The unit in which a number is a plausible time since 1970."""
    low, high = EPOCH_RANGE_S
    return next((scale for scale in (1, 1e-3, 1e-6, 1e-9) if low < value * scale < high), None)


def _preference(head: TableHead, column: TimeColumn) -> tuple[bool, int, bool]:
    texts = head.texts(column.names[-1])
    stands_still = not texts or (len(texts) > 1 and len(set(texts)) == 1)
    return stands_still, _CLOCKS.index(column.clock), not names_time(column.names[-1])


def _first_stamp(head: TableHead, name: str) -> Stamp | None:
    texts = head.texts(name)[:5]
    stamps = [stamp for text in texts if (stamp := parse_stamp(text))]
    return stamps[0] if 2 * len(stamps) > len(texts) else None


def _stamp_column(head: TableHead, name: str) -> TimeColumn | None:
    stamp = _first_stamp(head, name)
    if stamp is None or stamp.time_ns is None or "eta" in words(name):
        return None
    if stamp.clock != "no_date":
        return TimeColumn((name,), stamp.clock)
    for other in head.names:
        day = _first_stamp(head, other)
        if day and day.time_ns is None and (names_time(other) or not head.is_numeric(other)):
            return TimeColumn((other, name), "local" if stamp.offset_s is None else "utc")
    named = names_time(name) or name == head.names[0] or head.choices.time
    return TimeColumn((name,), "no_date") if named else None


def _are_durations(head: TableHead, column: TimeColumn) -> bool:
    """Whether cells like `00:14` are how long each epoch took, and not a time of day."""
    if column.clock != "no_date":
        return False
    stamps = [stamp for text in head.texts(column.names[0]) if (stamp := parse_stamp(text))]
    steps = np.diff([stamp.time_ns or 0 for stamp in stamps])
    falls = np.count_nonzero((steps < 0) & (steps > -DAY_S / 2 * NS))
    return bool(falls > 0.15 * len(steps)) or not any(stamp.has_seconds for stamp in stamps)


def _number_column(head: TableHead, name: str, telemetry: bool, chosen: bool) -> TimeColumn | None:
    parts = words(name)
    named = chosen or names_time(name)
    if not (named or TIME_KEYS.union(("epoch", "unix")) & set(parts) or name == "column 1"):
        return None
    if not head.texts(name):
        return TimeColumn((name,), "utc") if named and not len(head.cells) else None
    if not len(values := head.values(name)):
        return None
    unit = head.unit(name) or next((word for word in reversed(parts) if word in TIME_UNITS), "")
    scale = UNITS["time_unit"].get(head.choices.time_unit or "") or TIME_UNITS.get(unit)
    typical = median(values.tolist())
    if (since_1970 := epoch_scale(typical)) and scale in (None, since_1970):
        return TimeColumn((name,), "utc", since_1970)
    if not named or _first_stamp(head, name) or not head.is_numeric(name):
        return None
    if not (chosen or _runs_forward(head, values, telemetry)):
        return None
    in_days = _SPREADSHEET_DAYS[0] < typical < _SPREADSHEET_DAYS[1]
    if scale is None and in_days and 0 < _median_step(values) < 1e-3:
        return TimeColumn((name,), "local", DAY_S)
    return TimeColumn((name,), "relative", scale or 1, guessed=scale is None)


def _runs_forward(head: TableHead, values: Floats, telemetry: bool) -> bool:
    """Whether the values run like a clock, unlike the `time` that each step took."""
    steps = np.diff(values)
    rises, falls = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    if telemetry:
        too_few = len(values) < 20 and not any(map(names_curve, head.names))
        return bool(min(rises, falls) <= 0.3 * max(rises, falls) or too_few)
    grows = values.max() > 1.5 * values[0] or rises >= 8
    return bool(grows and rises > 0 and falls <= 0.15 * rises)


def _median_step(values: Floats) -> float:
    steps = np.diff(np.unique(values))
    return float(np.median(steps)) if len(steps) else 0.0


def _state_assumptions(head: TableHead, column: TimeColumn, telemetry: bool) -> None:
    name, detected = column.names[-1], head.info.preview.detected
    detected["time"] = name
    head.show_unit("time_unit", column.scale)
    if column.guessed:
        step = _median_step(head.values(name))
        if telemetry and step > _SLOWEST_POLL_S:
            head.refuse(
                f"The column {name!r} goes up by {step:g} a row and names no unit, so it may not"
                " be in seconds. Choose the time unit."
            )
        text = f"The column {name!r} names no unit, and was read as seconds."
        head.info.note("warning" if telemetry and step >= 10 else "assumed", text)
    if column.scale == DAY_S:
        head.info.note("assumed", f"The column {name!r} was read as a spreadsheet's day numbers.")
    stamps = [] if column.scale else [parse_stamp(text) for text in head.texts(name)[:5]]
    if telemetry and stamps and not any(stamp.has_seconds for stamp in stamps if stamp):
        head.info.note("warning", "The times have no seconds, so durations and energy are rough.")


class ClockReader:
    """Reads the time column, whether it holds numbers or stamps."""

    def __init__(self, head: TableHead, column: TimeColumn) -> None:
        self.names, self.scale, self._info = column.names, column.scale, head.info
        self._stamps = StampReader(head.context, "table", column.clock)
        self.iso_type = None  # as which Arrow can read the stamps, if they are ISO 8601
        if not self.scale and len(self.names) == 1 and column.clock in ("utc", "local"):
            self.iso_type = pa.timestamp("ns", "UTC" if column.clock == "utc" else None)
        first = " ".join(text for name in self.names for text in head.texts(name)[:1])
        if column.clock == "utc" and not self.scale and (stamp := parse_stamp(first)):
            self._stamps.offset_s = stamp.offset_s
        self._stamps.describe(head.info)

    def read(self, cells: Cells) -> Floats:
        """Each row's time; NaN where it cannot be read."""
        parts = [cells.dense(name) for name in self.names]
        array = parts[0] if len(parts) == 1 else pc.binary_join_element_wise(*parts, " ")
        if self.scale:
            return self._from_numbers(array, self.scale, cells.thousands)
        with suppress(pa.ArrowInvalid):
            if self.iso_type:
                return self._from_iso(array)
        return self._from_stamps(array, cells.thousands)

    def _from_numbers(self, array: pa.Array, scale: float, thousands: str) -> Floats:
        read = numbers(array, thousands, TIME_UNITS, scale)
        seconds = read.values - _SPREADSHEET_1970 * DAY_S * (scale == DAY_S)
        earliest = -_LATEST_S if self._stamps.clock == "relative" else EPOCH_RANGE_S[0]
        seconds[~((seconds > earliest) & (seconds < _LATEST_S))] = np.nan
        if self._stamps.clock == "utc" and len(rest := np.flatnonzero(read.damaged)):
            seconds[rest] = self._from_stamps(array.take(rest), thousands)
        return seconds

    def _from_iso(self, array: pa.Array) -> Floats:
        if not pa.types.is_timestamp(array.type):
            array = pc.ascii_trim_whitespace(array)
            chars = np.frombuffer(array.buffers()[2], np.uint8)  # a copy, which may be changed
            chars -= (chars == ord("/")) * np.uint8(ord("/") - ord("-"))
            array = array.cast(self.iso_type)
        ns = array.view(pa.int64())
        seconds = to_seconds((ns.fill_null(-NS) if array.null_count else ns).to_numpy())
        seconds[(seconds < 0) | (seconds > _LATEST_S)] = np.nan
        return seconds

    def _from_stamps(self, array: pa.Array, thousands: str) -> Floats:
        seconds = self._stamps.read(pc.ascii_trim_whitespace(array.cast(pa.string())))
        if self._stamps.clock == "utc" and len(rest := np.flatnonzero(np.isnan(seconds))):
            # Scripts that share a marker file may each write time their own way.
            values = numbers(array.take(rest), thousands, {}).values.tolist()
            seconds[rest] = [value * (epoch_scale(value) or np.nan) for value in values]
        self._stamps.describe(self._info)
        return seconds
