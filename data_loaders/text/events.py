"""Checkpoints, restarts and failures, as marks for the timeline."""

from collections.abc import Sequence

import numpy as np

from wattline.data_loaders.tables import Fact
from wattline.data_loaders.text.block import Flags, Floats, Ints, LineBlock
from wattline.data_loaders.text.layout import Event, LineLayout

_ECHO_LINES = 10  # one event is often reported on several lines, or by several ranks
_MAX_TEXT = 300


class EventFinder:
    def __init__(self) -> None:
        self._metric_lines = 0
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
