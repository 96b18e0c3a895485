"""Turns many stamps into seconds at once, for tables and text logs alike."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wattline.columns.arrays import Floats, Ints, distinct, rows_by_code
from wattline.data_loaders.errors import Reread
from wattline.data_loaders.parser import ReadContext
from wattline.data_loaders.stamps import DAY_S, LONGEST_STAMP, NS, Day, find_minutes, parse_stamp
from wattline.data_loaders.tables import ClockKind, SourceInfo

# By clock: the period after which its stamps repeat, and the step back that shows a new period.
_WRAPS = {"no_date": (DAY_S, 3_700), "no_year": (366 * DAY_S, 183 * DAY_S)}
_ORDER_NOTES = {
    order: f"The dates do not show the order of their parts. They were read as {spelled}; choose"
    " the date order if that is wrong."
    for order, spelled in (("dmy", "day/month"), ("mdy", "month/day"), ("ymd", "year/month/day"))
}
_ZEROED = bytes.maketrans(b"123456789", b"000000000")


class StampReader:
    """Reads one column of a table, or one style of stamp in a log, in file order."""

    def __init__(self, context: ReadContext, name: str, clock: ClockKind = "none") -> None:
        """With no `clock` given, the first stamp decides it. Stamps of other kinds are not read."""
        self.clock = clock
        self.offset_s: int | None = None  # of the first stamp that has a zone
        self._hint = f"date_orders_{name}"
        self._chosen = context.choices.date_order
        self._possible: tuple[str, ...] = context.hints.get(self._hint, tuple(_ORDER_NOTES))
        self._order: str | None = None  # None until a date needs one
        self._in_doubt = False
        self._last_day: Day | None = None
        self._last_s = np.nan
        self._periods = 0

    def read(self, texts: pa.Array) -> Floats:
        """Return each stamp's time in seconds, or NaN.

        For speed, minutes and seconds are read in bulk, and each distinct hour is parsed once.
        """
        codes, within_ns = np.full(len(texts), -1), np.zeros(len(texts), np.int64)
        hours: list[str] = []
        for rows, hour_codes, hour_texts, ns in _split_off_minutes(texts):
            codes[rows], within_ns[rows] = np.where(ns < 0, -1, hour_codes + len(hours)), ns
            hours += hour_texts
        hour_ns, known = np.zeros(len(hours) + 1, np.int64), np.zeros(len(hours) + 1, bool)
        for code in distinct(codes):
            if code >= 0 and (found := self._nanoseconds(hours[code])) is not None:
                hour_ns[code], known[code] = found, True
        seconds = to_seconds(hour_ns[codes] + within_ns)
        return self._unwrapped(np.where(known[codes], seconds, np.nan))

    def describe(self, info: SourceInfo) -> None:
        """Record the clock and the order of dates, with a warning while that is a guess."""
        info.clock, info.utc_offset_s = self.clock, self.offset_s
        for order, text in _ORDER_NOTES.items():
            if self._in_doubt and order == self._order:
                info.note("warning", text)
            else:
                info.notes.pop(text, None)
        if self._order:
            info.preview.detected["date_order"] = self._order

    def _nanoseconds(self, text: str) -> int | None:
        stamp = parse_stamp(text)
        if stamp is None:
            return None
        if self.clock == "none":
            self.clock = stamp.clock
        offset_s: int | None = 0
        if self.clock == "utc":
            self.offset_s = stamp.offset_s if self.offset_s is None else self.offset_s
            offset_s = self.offset_s if stamp.offset_s is None else stamp.offset_s
        if offset_s is None or stamp.day.clock != ("local" if self.clock == "utc" else self.clock):
            return None
        day = self._day_number(stamp.day)
        return None if day is None else (day * DAY_S - offset_s) * NS + (stamp.time_ns or 0)

    def _day_number(self, day: Day) -> int | None:
        if "" in day.by_order:
            return day.by_order[""]
        if self._chosen:
            self._order = self._chosen
        elif day != self._last_day:
            self._narrow_orders(day)
            self._last_day = day
        return day.by_order.get(self._order or day.likely[0])

    def _narrow_orders(self, day: Day) -> None:
        """Rule out orders of day, month and year by one more date.

        In 13/02 the day must come first. So must it if 02/03 follows 01/03.
        """
        fit = [order for order in day.likely if order in self._possible]
        if last := self._last_day:
            next_day = [it for it in fit if day.by_order[it] - 1 == last.by_order.get(it)]
            fit = next_day or fit
        if not fit:
            return
        if self._order not in (None, *fit):
            raise Reread(**{self._hint: tuple(fit)})
        self._possible = tuple(fit)
        differ = len({day.by_order[order] for order in fit}) > 1
        self._in_doubt = differ or (self._in_doubt and len(fit) > 1)
        if differ or len(fit) == 1:
            self._order = self._order or fit[0]

    def _unwrapped(self, seconds: Floats) -> Floats:
        """Carry a time of day over midnight, and a date with no year over New Year."""
        if self.clock in _WRAPS and len(known := np.flatnonzero(~np.isnan(seconds))):
            period_s, back_s = _WRAPS[self.clock]
            steps = np.diff(seconds[known], prepend=self._last_s)
            late_row = (steps > period_s * 0.99) & (steps < period_s)
            periods = self._periods + np.cumsum((steps < -back_s) * 1 - late_row)
            self._last_s, self._periods = seconds[known[-1]], periods[-1]
            seconds[known] += periods * period_s
        return seconds


def to_seconds(nanoseconds: Ints) -> Floats:
    """Convert nanoseconds. Whole seconds and the fraction go apart, so that nothing is rounded."""
    whole_s = nanoseconds // NS
    rest = whole_s * NS
    seconds: Floats = np.subtract(nanoseconds, rest, out=rest) / NS
    seconds += whole_s
    return seconds


def _split_off_minutes(texts: pa.Array) -> Iterator[tuple[Ints, Ints, list[str], Ints]]:
    """Group stamps by where their digits are, and part each into its hour and the rest.

    Yields a group's rows, each row's index into the group's distinct hours, those hours, and
    each row's nanoseconds past its hour, which are negative where they are impossible.
    """
    texts = texts.cast(pa.large_binary())
    texts = texts.fill_null(b"") if texts.null_count else texts
    _, offsets, data = texts.buffers()
    zeroed = pa.py_buffer(data.to_pybytes().translate(_ZEROED) if data else b"")
    shapes = pa.Array.from_buffers(texts.type, len(texts), [None, offsets, zeroed], 0, texts.offset)
    shapes = shapes.dictionary_encode()
    ids = shapes.indices.to_numpy()
    for shape, rows in zip(shapes.dictionary.to_pylist(), rows_by_code(ids), strict=True):
        if not 4 <= len(shape) <= LONGEST_STAMP:
            continue
        chars = np.frombuffer(texts.take(rows).buffers()[2], np.uint8, len(rows) * len(shape))
        chars = chars.reshape(len(rows), -1).copy()
        parts = find_minutes(shape.decode("latin-1").lower())
        minute, second, fraction = (_take_number(chars, *span) for span in parts)
        ns = (minute * 60 + second) * NS + fraction * 10 ** max(9 - parts[2][1] + parts[2][0], 0)
        hours = pa.Array.from_buffers(pa.binary(len(shape)), len(rows), [None, pa.py_buffer(chars)])
        hours = hours.dictionary_encode()
        spelled = [hour.decode(errors="replace") for hour in hours.dictionary.to_pylist()]
        possible = (minute < 60) & (second < 62)
        yield rows, hours.indices.to_numpy(), spelled, np.where(possible, ns, -1)


def _take_number(chars: NDArray[np.uint8], start: int, end: int) -> Ints:
    """Read up to nine digits at these columns, and leave zeros in their place."""
    number = np.zeros(len(chars), np.int64)
    for column in range(start, min(end, start + 9)):
        number = number * 10 + (chars[:, column] - ord("0"))
    chars[:, start:end] = ord("0")
    return number
