"""Turns a text log's stamps into seconds. Which style of stamp is its clock is decided later."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wattline.columns.arrays import Floats, Ints
from wattline.data_loaders.clock_steps import ClockSteps
from wattline.data_loaders.parser import ReadContext
from wattline.data_loaders.stamp_reader import StampReader
from wattline.data_loaders.tables import SourceInfo
from wattline.data_loaders.text.block import LineBlock, place, places, to_numbers
from wattline.data_loaders.text.wording import Wording

_YEAR_2001_S = 1e9
_SHORTEST = {"packed": len("240305_100000"), "at_end": len("10:00:00")}


class LogStamps:
    """Follows each style of stamp through a log."""

    def __init__(self, context: ReadContext) -> None:
        self._context = context
        self._readers: dict[str, tuple[StampReader, ClockSteps]] = {}
        self.clocks: dict[str, SourceInfo] = {}  # the clock and the notes that each style gives

    def read(self, block: LineBlock, wordings: Sequence[Wording]) -> tuple[Floats, Ints]:
        """Return the time of each row that has a stamp, and its style's place in `clocks`."""
        stamps = [it.prefix.stamp for it in wordings]
        styles = [it and f"{it.style}{' library' * it.from_library}" for it in stamps]
        spans = places(
            [place(w.shape, it and it.span) for w, it in zip(wordings, stamps, strict=True)]
        )
        times_s, clock_ids = np.full(len(block), np.nan), np.zeros(len(block), np.int64)
        for style in filter(None, dict.fromkeys(styles)):
            if style not in self._readers:
                steps = ClockSteps(self._context, style, "training log")
                self._readers[style] = StampReader(self._context, style), steps
                self.clocks[style] = SourceInfo(style)
            (reader, steps), info = self._readers[style], self.clocks[style]
            rows = np.flatnonzero(np.array([it == style for it in styles])[block.shape_ids])
            printed_s = _seconds(block.texts(rows, spans, block.shape_ids[rows]), style, reader)
            clock_ids[rows] = list(self.clocks).index(style)
            reader.describe(info)
            info.clock = "utc" if style == "since_1970" else info.clock
            times_s[rows] = steps.undo(printed_s, 0 * rows, block.lines[rows], info, None)
        return times_s, clock_ids

    def finish(self) -> None:
        for _, steps in self._readers.values():
            steps.finish()


def _seconds(texts: pa.Array, style: str, reader: StampReader) -> Floats:
    if style in _SHORTEST:  # their shapes also fit counters and durations
        texts = pc.if_else(pc.less(pc.binary_length(texts), _SHORTEST[style]), None, texts)
        if texts.null_count == len(texts):
            return np.full(len(texts), np.nan)
    if style != "since_1970":
        return reader.read(texts)
    seconds = to_numbers(texts)
    seconds = np.where(seconds > 1e11, seconds / 1e3, seconds)
    return np.where((seconds >= _YEAR_2001_S) & (seconds < 4 * _YEAR_2001_S), seconds, np.nan)
