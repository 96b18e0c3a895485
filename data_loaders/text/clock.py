"""Turns stamps into seconds, and decides which of a log's stamps, if any, are its clock."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import date

import numpy as np
import pyarrow.compute as pc

from wattline.data_loaders.errors import Reread
from wattline.data_loaders.parser import ReadContext
from wattline.data_loaders.tables import PLACEHOLDER_YEAR, SourceInfo
from wattline.data_loaders.tabular.stamps import DAY_S, MONTHS, zone_offset_s
from wattline.data_loaders.text.block import (
    Flags,
    Floats,
    Ints,
    LineBlock,
    carry,
    place,
    places,
    previous,
    to_numbers,
)
from wattline.data_loaders.text.layout import LineLayout, Style

_YEAR_2001_S = 1e9
# By style: the period after which its stamps repeat, and the step back that shows a new period.
_WRAPS: dict[Style, tuple[float, float]] = {
    "no_date": (DAY_S, 3_700),
    "no_year": (366 * DAY_S, 183 * DAY_S),
}
_DOUBTS = {
    "dmy": "The dates could be day first or month first. They were read day first.",
    "mdy": "The dates could be day first or month first. They were read month first.",
    "first": "The dates have two-digit years, which were taken to come first.",
    "last": "The dates have two-digit years, which were taken to come last.",
}


@dataclass
class _StampHistory:
    """One style of stamp, followed through the log."""

    printed_s: float = np.nan
    wraps: float = 0
    time_s: float = np.nan
    stamped: int = 0  # metric lines that carry such a stamp
    fresh: int = 0  # metric lines with one on them, or since the metric line before
    unused: bool = False  # one came after the last metric line


@dataclass
class _Dates:
    """Reads dates, and keeps what they show about the order of day and month."""

    order: str | None
    settled: bool
    chosen: bool  # by the user
    short_years: set[str] = field(default_factory=set)  # where they were taken to be
    guessed: set[str] = field(default_factory=set)

    def seconds(self, text: str) -> float:
        try:
            year, month, day = self._parts(text)
            days = date(year + 2000 if year < 100 else year, month, day) - date(1970, 1, 1)
        except (ValueError, OverflowError, IndexError):
            return np.nan
        return days.total_seconds()

    def _parts(self, text: str) -> tuple[int, int, int]:
        runs = re.findall(r"[0-9]+", text)
        if name := re.search(r"[a-z]{3}", text.lower()):
            month = MONTHS.index(name[0]) + 1
            day, *rest = runs[::-1] if len(runs[0]) == 4 else runs
            return int(rest[0]) if rest else PLACEHOLDER_YEAR, month, int(day)
        if len(runs) == 1:
            return PLACEHOLDER_YEAR, int(text[-4:-2]), int(text[-2:])
        first, second, *rest_ = map(int, runs)
        if rest_ and len(runs[0]) == 4:
            return first, second, rest_[0]
        if rest_ and len(runs[2]) < 4 and not self.chosen:
            year_first = "-" in text and second <= 12
            self.short_years.add("first" if year_first else "last")
            if year_first:
                return first, second, rest_[0]
        usual = "dmy" if rest_ and "/" not in text else "mdy"
        day_first = self._order(first, second, usual) == "dmy"
        year = rest_[0] if rest_ else PLACEHOLDER_YEAR
        return (year, second, first) if day_first else (year, first, second)

    def _order(self, first: int, second: int, usual: str) -> str:
        if not self.settled and min(first, second) <= 12 < max(first, second) <= 31:
            self.order, self.settled = "dmy" if first > 12 else "mdy", True
            if self.guessed - {self.order}:
                raise Reread(date_order=self.order)
        if self.order is None and first != second:
            self.guessed.add(usual)
        return self.order or usual


class LogClock:
    def __init__(self, context: ReadContext, info: SourceInfo) -> None:
        order = context.choices.date_order or context.hints.get("date_order")
        self._dates = _Dates(order, order is not None, context.choices.date_order is not None)
        self._info = info
        self._tracks: dict[Style, _StampHistory] = {}
        self._style: Style | None = context.hints.get("stamp_style")
        self._kept_to_line: float = context.hints.get("stamp_style_to_line", 0)
        self._in_use = False
        self._times: dict[Style, tuple[Floats, Flags]] = {}
        self._offset_s: dict[Style, float] = {}

    def read(
        self, block: LineBlock, layouts: Sequence[LineLayout], ids: Ints, metric: Flags
    ) -> None:
        """Follow every style of stamp through a block. `metric` marks its metric lines."""
        stamps = [layout.stamp for layout in layouts]
        for style in dict.fromkeys(stamp.style for stamp in stamps if stamp):
            self._tracks.setdefault(style, _StampHistory())
        library = np.array([bool(stamp and stamp.from_library) for stamp in stamps])[ids]
        for style, track in self._tracks.items():
            chosen = np.array([bool(stamp and stamp.style == style) for stamp in stamps])[ids]
            rows = np.flatnonzero(chosen & (metric | ~library))
            times = np.full(len(block), np.nan)
            if len(rows):
                times[rows] = self._seconds(style, block, layouts, rows, ids[rows])
            stamped = ~np.isnan(times)
            times[stamped] = _unwrap(times[stamped], style, track)
            _count_stamped_lines(track, stamped, metric)
            times = carry(times, track.time_s)
            track.time_s = times[-1]
            self._times[style] = (times, stamped | (style == "recorded"))

    def choose(self, longest_series: int, line: float) -> None:
        """Choose the style of stamp to use, by the log up to `line`. May raise Reread."""
        if line < self._kept_to_line:
            return
        style = self._best_style(longest_series)
        if style != self._style and self._in_use:
            # Keep the new style for many more lines, so that rereads stay few.
            raise Reread(stamp_style=style, stamp_style_to_line=16 * line)
        self._style = style

    def take(self, rows: int, used: bool) -> tuple[Floats, Flags]:
        """The block's times, and which rows have a stamp of their own."""
        times, self._times = self._times, {}
        self._in_use |= used
        if self._style is None or self._style not in times:
            return np.full(rows, np.nan), np.zeros(rows, bool)
        return times[self._style]

    def describe(self) -> None:
        info, style = self._info, self._style
        if style == "seconds":
            since_1970 = style in self._tracks and self._tracks[style].time_s > _YEAR_2001_S
            info.clock = "utc" if since_1970 else "relative"
        elif style == "recorded" or style == "since_1970":
            info.clock = "utc"
        else:
            info.clock = style or "none"
        info.utc_offset_s = self._offset_s.get(style) if style else None
        doubts = {*self._dates.short_years, *(() if self._dates.settled else self._dates.guessed)}
        for doubt, text in _DOUBTS.items():
            info.notes.pop(text, None)
            if doubt in doubts and style in ("utc", "local", "no_year"):
                info.note("warning", text)

    def _best_style(self, longest_series: int) -> Style | None:
        def keeps_time(track: _StampHistory) -> bool:
            on_lines = track.stamped > 0 and 4 * track.stamped >= longest_series
            return on_lines or (track.fresh > 1 and 2 * track.fresh >= longest_series)

        if "recorded" in self._tracks and self._tracks["recorded"].fresh >= longest_series / 2:
            return "recorded"
        fit = [(t.stamped, t.fresh, style) for style, t in self._tracks.items() if keeps_time(t)]
        return max(fit)[2] if fit else None

    def _seconds(
        self, style: Style, block: LineBlock, layouts: Sequence[LineLayout], rows: Ints, ids: Ints
    ) -> Floats:
        def part(name: str) -> tuple[Ints, Ints, Flags]:
            table = places([place(it.shape, getattr(it.stamp, name, None)) for it in layouts])
            has = (table[0] >= 0)[ids]
            return table, rows[has], has

        def number(name: str) -> Floats:
            table, chosen, has = part(name)
            values = np.zeros(len(rows))
            if len(chosen):
                texts = block.texts(chosen, table, ids[has])
                values[has] = np.nan_to_num(to_numbers(texts), nan=np.nan, posinf=np.nan)
                if name == "fraction":
                    values[has] *= 0.1 ** np.asarray(pc.binary_length(texts))
            return values

        def looked_up(name: str, read: Callable[[str], float]) -> Floats:
            table, chosen, has = part(name)
            values = np.zeros(len(rows))
            if len(chosen):
                texts = block.texts(chosen, table, ids[has]).dictionary_encode()
                distinct = [read(t.decode(errors="replace")) for t in texts.dictionary.to_pylist()]
                values[has] = np.array(distinct)[texts.indices.to_numpy()]
            return values

        if style in ("seconds", "since_1970"):
            seconds = number("second")
            seconds = np.where(seconds > 1e11, seconds / 1e3, seconds)
            least_s = 0 if style == "seconds" else _YEAR_2001_S
            return np.where((seconds >= least_s) & (seconds < 4 * _YEAR_2001_S), seconds, np.nan)
        hour, minute, second = number("hour"), number("minute"), number("second")
        half_days = {"am": 0, "pm": 12, None: -1}
        half = np.array([half_days[it.stamp.half_day if it.stamp else None] for it in layouts])[ids]
        hour = np.where(half < 0, hour, hour % 12 + half)
        zone_s = looked_up("zone", zone_offset_s)
        if style in ("utc", "recorded"):
            self._offset_s.setdefault(style, float(zone_s[0]))
        day_s = _in_year(looked_up("date", self._dates.seconds), number("year"))
        seconds = day_s - zone_s + hour * 3600 + minute * 60 + second + number("fraction")
        valid = (hour < (1e4 if style == "no_date" else 25)) & (minute < 60) & (second < 62)
        return np.where(valid & np.isfinite(seconds), seconds, np.nan)


def _in_year(day_s: Floats, year: Floats) -> Floats:
    """Days of the placeholder year, moved to `year` where a stamp ends with one."""
    late = np.flatnonzero((year >= 1970) & (year < 3000) & ~np.isnan(day_s))
    days = day_s[late].astype("datetime64[s]")
    months = days.astype("datetime64[M]")
    moved = months + ((year[late] - PLACEHOLDER_YEAR) * 12).astype("timedelta64[M]")
    day_s[late] = (moved + (days - months)).astype(np.int64)
    return day_s


def _unwrap(printed_s: Floats, style: Style, track: _StampHistory) -> Floats:
    """Carry on past midnight or New Year, where the stamps leave out the date or the year."""
    if style not in _WRAPS or not len(printed_s):
        return printed_s
    period_s, back_s = _WRAPS[style]
    change_s = printed_s - previous(printed_s, track.printed_s)
    straggler = change_s > period_s - 60  # a rank that is a moment behind the others
    wraps = track.wraps + np.cumsum((change_s < -back_s).astype(int) - straggler)
    track.printed_s, track.wraps = printed_s[-1], wraps[-1]
    return np.asarray(printed_s + wraps * period_s)


def _count_stamped_lines(track: _StampHistory, stamped: Flags, metric: Flags) -> None:
    seen = np.cumsum(stamped) + track.unused
    at_metrics = np.concatenate(([0], seen[metric]))
    track.stamped += int((stamped & metric).sum())
    track.fresh += int(np.count_nonzero(np.diff(at_metrics)))
    track.unused = bool(seen[-1] > at_metrics[-1])
