"""Checkpoints, restarts and failures, as marks for the timeline."""

from collections.abc import Sequence

import numpy as np

from wattline.data_loaders.tables import Fact
from wattline.data_loaders.text.block import Flags, Floats, Ints, LineBlock
from wattline.data_loaders.text.layout import Event, LineLayout

_ECHO_LINES = 10  # one event is often reported on several lines, or by several ranks
_TRACEBACK_LINES = 100
_MAX_TEXT = 300
_MAX_BOUNDED_ERRORS = 5_000  # the latest of a log; a run warns of more events than this
_WORKER_DIED = "failed (exitcode: "  # torchrun's line, and the only one if the worker was killed


class EventFinder:
    def __init__(self) -> None:
        self._metric_lines = 0
        self._ignored_until = 0  # the last line on which an ignored exception's text may be
        # Its line, the metric lines before it, and its words if it is an error.
        self._last: dict[Event, tuple[int, int, str]] = {}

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
        events: list[Event | None] = [
            "error" if _WORKER_DIED in layout.shape else layout.event for layout in layouts
        ]
        has_event = np.array([event is not None for event in events])[ids]
        found = []
        for row in np.flatnonzero(has_event | restarts).tolist():
            layout, line = layouts[ids[row]], int(block.lines[row])
            event: Event = "restart" if restarts[row] else events[ids[row]] or "restart"
            # Python prints what a destructor raised, often at a clean exit, and carries on.
            if event == "ignored" or (event == "error" and line <= self._ignored_until):
                self._ignored_until = line + _TRACEBACK_LINES if event == "ignored" else 0
                continue
            # One rank's error must not hide another's, which may be the cause of both.
            words = layout.shape[layout.body :][:_MAX_TEXT] if event == "error" else ""
            last_line, last_before, last_words = self._last.get(event, (0, -1, ""))
            self._last[event] = (line, int(before[row]), words)
            if (last_before, last_words) == (before[row], words) and (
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
