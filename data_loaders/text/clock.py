"""Turns stamps into seconds, and decides which of a log's stamps, if any, are its clock."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wattline.data_loaders.clock_steps import ClockSteps
from wattline.data_loaders.errors import Reread
from wattline.data_loaders.parser import ReadContext
from wattline.data_loaders.stamp_reader import StampReader
from wattline.data_loaders.tables import SourceInfo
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
_SHORTEST: dict[Style, int] = {"packed": len("240305_100000"), "at_end": len("10:00:00")}


@dataclass
class _StampHistory:
    """One style of stamp, followed through the log."""

    reader: StampReader
    steps: ClockSteps
    time_s: float = np.nan
    stamped: int = 0  # metric lines that carry such a stamp
    fresh: int = 0  # metric lines with one on them, or since the metric line before
    falls: int = 0  # stamps earlier than the one before
    unused: bool = False  # one came after the last metric line


class LogClock:
    def __init__(self, context: ReadContext, info: SourceInfo) -> None:
        self._context, self._info = context, info
        self._tracks: dict[Style, _StampHistory] = {}
        self._style: Style | None = context.hints.get("stamp_style")
        self._kept_to_line: float = context.hints.get("stamp_style_to_line", 0)
        self._in_use = False
        self._times: dict[Style, tuple[Floats, Flags]] = {}

    def read(
        self, block: LineBlock, layouts: Sequence[LineLayout], ids: Ints, metric: Flags
    ) -> None:
        """Follow every style of stamp through a block. `metric` marks its metric lines."""
        stamps = [layout.stamp for layout in layouts]
        for style in dict.fromkeys(stamp.style for stamp in stamps if stamp):
            if style not in self._tracks:
                self._tracks[style] = _StampHistory(
                    StampReader(self._context, style),
                    ClockSteps(self._context, style, "training log"),
                )
        library = np.array([bool(stamp and stamp.from_library) for stamp in stamps])[ids]
        spans = places([place(it.shape, it.stamp.span if it.stamp else None) for it in layouts])
        for style, track in self._tracks.items():
            chosen = np.array([bool(stamp and stamp.style == style) for stamp in stamps])[ids]
            rows = np.flatnonzero(chosen & (metric | ~library))
            times = np.full(len(block), np.nan)
            if len(rows):
                times[rows] = _seconds(block.texts(rows, spans, ids[rows]), style, track.reader)
                kind = "relative" if style == "seconds" else track.reader.clock
                times[rows] = track.steps.undo(times[rows], 0 * rows, block.lines[rows], kind)
            stamped = ~np.isnan(times)
            track.falls += int((times[stamped] < previous(times[stamped], track.time_s)).sum())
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
        if line == np.inf and style in self._tracks:
            self._tracks[style].steps.finish()

    def take(self, rows: int, used: bool) -> tuple[Floats, Flags]:
        """The block's times, and which rows have a stamp of their own."""
        times, self._times = self._times, {}
        self._in_use |= used
        if self._style is None or self._style not in times:
            return np.full(rows, np.nan), np.zeros(rows, bool)
        return times[self._style]

    def describe(self) -> None:
        info, style = self._info, self._style
        track = self._tracks.get(style) if style else None
        (track.reader if track else StampReader(self._context, "")).describe(info)
        if track:
            track.steps.describe(info)
        if style == "seconds" or style == "since_1970":
            info.clock = "utc" if track and track.time_s > _YEAR_2001_S else "relative"

    def _best_style(self, longest_series: int) -> Style | None:
        def keeps_time(track: _StampHistory) -> bool:
            on_lines = track.stamped > 0 and 4 * track.stamped >= longest_series
            return on_lines or (track.fresh > 1 and 2 * track.fresh >= longest_series)

        if "recorded" in self._tracks and self._tracks["recorded"].fresh >= longest_series / 2:
            return "recorded"
        fit = [
            (track.stamped, track.fresh, style)
            for style, track in self._tracks.items()
            # A time that ends each line and keeps falling is how long the step took.
            if keeps_time(track) and not (style == "at_end" and track.falls > 0.15 * track.stamped)
        ]
        return max(fit)[2] if fit else None


def _seconds(texts: pa.Array, style: Style, reader: StampReader) -> Floats:
    if style in _SHORTEST:  # their shapes also fit counters and durations
        texts = pc.if_else(pc.less(pc.binary_length(texts), _SHORTEST[style]), None, texts)
        if texts.null_count == len(texts):
            return np.full(len(texts), np.nan)
    if style not in ("seconds", "since_1970"):
        return reader.read(texts)
    seconds = to_numbers(texts)
    seconds = np.where(seconds > 1e11, seconds / 1e3, seconds)
    least_s = 0 if style == "seconds" else _YEAR_2001_S
    return np.where((seconds >= least_s) & (seconds < 4 * _YEAR_2001_S), seconds, np.nan)


def _count_stamped_lines(track: _StampHistory, stamped: Flags, metric: Flags) -> None:
    seen = np.cumsum(stamped) + track.unused
    at_metrics = np.concatenate(([0], seen[metric]))
    track.stamped += int((stamped & metric).sum())
    track.fresh += int(np.count_nonzero(np.diff(at_metrics)))
    track.unused = bool(seen[-1] > at_metrics[-1])
