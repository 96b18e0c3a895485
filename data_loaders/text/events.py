"""Checkpoints, restarts and failures, as marks for the timeline."""

from collections.abc import Sequence

import numpy as np

from wattline.data_loaders.tables import Fact
from wattline.data_loaders.text.block import Flags, Floats, Ints, LineBlock
from wattline.data_loaders.text.layout import Event, LineLayout

_ECHO_LINES = 10  # one event is often reported on several lines, or by several ranks
_TRACEBACK_LINES = 100
_MAX_TEXT = 300
_MAX_BOUNDED_ERRORS = 100  # the latest of a log


class EventFinder:
    def __init__(self) -> None:
        self._metric_lines = 0
        self._ignored_until = 0  # the last line on which an ignored exception's text may be
        self._last: dict[Event, tuple[int, int]] = {}  # its line, and the metric lines before it

    def read(
        self,
        block: LineBlock,
        layouts: Sequence[LineLayout],
        ids: Ints,
        metric: Flags,
        restarts: Flags,
        steps: Floats,
    ) -> list[tuple[int, Fact]]:
        """Return each event with its row. The caller adds the time."""
        before = self._metric_lines + np.cumsum(metric) - metric
        self._metric_lines += int(metric.sum())
        has_event = np.array([layout.event is not None for layout in layouts])[ids]
        found = []
        for row in np.flatnonzero(has_event | restarts).tolist():
            layout, line = layouts[ids[row]], int(block.lines[row])
            event: Event = "restart" if restarts[row] or not layout.event else layout.event
            # Python prints what a destructor raised, often at a clean exit, and carries on.
            if event == "ignored" or (event == "error" and line <= self._ignored_until):
                self._ignored_until = line + _TRACEBACK_LINES if event == "ignored" else 0
                continue
            last_line, last_before = self._last.get(event, (0, -1))
            self._last[event] = (line, int(before[row]))
            if last_before == before[row] and (
                event == "restart" or line - last_line < _ECHO_LINES
            ):
                continue
            text = block.text(row, layout.shape, (layout.body, len(layout.shape))).strip()
            text = f"The count goes back: {text}" if restarts[row] else text
            step = None if np.isnan(steps[row]) else float(steps[row])
            found.append((row, Fact("event", text[:_MAX_TEXT], {"type": event}, line, step=step)))
        return found


def bound_errors(
    stamps_after: dict[int, float],
    events: Sequence[tuple[int, Fact]],
    lines: Ints,
    times_s: Floats,
    stamped: Flags,
) -> None:
    """Keep `SourceInfo.stamps_after_errors` up to date with a block of lines."""
    for row, fact in events:
        if fact.values["type"] in ("error", "oom") and not (stamped[row] or np.isnan(times_s[row])):
            stamps_after[fact.line] = np.inf
    for line in list(stamps_after)[:-_MAX_BOUNDED_ERRORS]:
        del stamps_after[line]
    for line in [line for line, time_s in stamps_after.items() if time_s == np.inf]:
        if (later := stamped & (lines > line)).any():
            stamps_after[line] = float(times_s[later.argmax()])
