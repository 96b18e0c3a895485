"""Merges marked intervals into blocks, so that each moment is train, eval or neither.

Intervals can nest, as an evaluation does inside an epoch, and thousands of steps leave tiny gaps.
Shading and energy need long blocks that do not overlap.
"""

from typing import NamedTuple

import numpy as np

from wattline.analysis.kinds import KINDS
from wattline.columns.arrays import Floats, Ints, Mask

OTHER = KINDS.index("other")


class Spans(NamedTuple):
    """Many spans of time, as one array each of their starts, ends and labels."""

    starts: Floats
    ends: Floats
    labels: Ints  # for blocks, an index into KINDS

    def take(self, rows: Ints | Mask | slice) -> "Spans":
        return Spans(self.starts[rows], self.ends[rows], self.labels[rows])

    def outermost_first(self) -> "Spans":
        """Sort by start. Of spans that start together, the longest comes first."""
        order = np.argsort(self.starts, kind="stable")
        if (np.diff(self.starts[order]) == 0).any():
            order = np.lexsort((-self.ends, self.starts))
        return self.take(order)


NO_SPANS = Spans(np.empty(0), np.empty(0), np.empty(0, np.int64))


def join(parts: list[Spans]) -> Spans:
    return Spans(*(np.concatenate(columns) for columns in zip(NO_SPANS, *parts, strict=True)))


def to_blocks(intervals: Spans, pauses_s: Floats) -> Spans:
    """Return train and eval blocks that are in order and do not overlap.

    `intervals` are labelled by kind, and `pauses_s` has for each kind the longest pause that a
    block may contain. Train from 0 to 10, with eval from 4 to 6 inside it, becomes train from 0 to
    4, eval from 4 to 6 and train from 6 to 10.
    """
    intervals = intervals.outermost_first()
    others = intervals.take(intervals.labels == OTHER)
    # Bridge first: the pause between two eval batches is eval, also inside a train epoch.
    streaks = _bridge(intervals.take(intervals.labels != OTHER), pauses_s, others)
    return _bridge(innermost(streaks), pauses_s, others)


def _bridge(spans: Spans, pauses_s: Floats, others: Spans) -> Spans:
    """Join neighbouring spans of one kind across a short pause, unless one of `others` is in it."""
    if len(spans.starts) < 2:
        return spans
    # The latest end so far within each streak of one kind: complex numbers sort by the real part.
    streaks = np.cumsum(np.diff(spans.labels, prepend=-1) != 0)
    reach = np.maximum.accumulate(streaks + 1j * spans.ends).imag
    pause_starts, pause_ends, kinds = reach[:-1], spans.starts[1:], spans.labels[1:]
    merges = (kinds == spans.labels[:-1]) & (pause_ends - pause_starts <= pauses_s[kinds])
    if len(others.starts):
        earliest_end = np.append(np.minimum.accumulate(others.ends[::-1])[::-1], np.inf)
        occupied = earliest_end[np.searchsorted(others.starts, pause_starts)] <= pause_ends
        merges &= ~occupied | (pause_ends <= pause_starts)
    firsts = np.flatnonzero(np.append(True, ~merges))
    return spans.take(firsts)._replace(ends=np.maximum.reduceat(spans.ends, firsts))


def innermost(spans: Spans) -> Spans:
    """Cut spans into disjoint pieces, each labelled by the span that began last.

    The spans must be sorted by `outermost_first`.
    """
    layers = []
    while len(spans.starts):
        wraps = np.append(spans.ends[:-1] > spans.ends[1:], False)
        ends = np.minimum(spans.ends, np.append(spans.starts[1:], np.inf))
        layers.append(Spans(spans.starts, ends, spans.labels).take(~wraps & (ends >= spans.starts)))
        spans = spans.take(wraps)
    painted = layers.pop() if layers else NO_SPANS
    while layers:
        painted = overlay(painted, layers.pop())
    return painted


def overlay(under: Spans, over: Spans) -> Spans:
    """Merge two sets of spans. Where they overlap, `over` gives the label."""
    edges = np.unique(np.concatenate([under.starts, under.ends, over.starts, over.ends]))
    starts, labels = edges[:-1], np.full(len(edges) - 1, -1)
    for layer in (under, over):
        rows = np.searchsorted(layer.starts, starts, "right") - 1
        covered = (rows >= 0) & (starts < layer.ends[rows])
        labels[covered] = layer.labels[rows[covered]]
    return Spans(starts, edges[1:], labels).take(labels >= 0)
