"""Pairs the starts and ends of phases, in bulk."""

from typing import NamedTuple

import numpy as np

from wattline.columns.column import Floats, Ints, Mask


class OpenStarts(NamedTuple):
    """Starts that no end has closed, oldest first."""

    name: Ints
    start_s: Floats
    again_s: Floats  # when the same name next started; NaN if it has not


class PairedMarkers(NamedTuple):
    start_s: Floats
    ends: Ints  # the place of each pair's end among the edges given
    strays: Ints  # the places of ends that close nothing
    still_open: OpenStarts


NOTHING_OPEN = OpenStarts(np.empty(0, np.int64), np.empty(0), np.empty(0))


def pair(before: OpenStarts, name: Ints, time_s: Floats, is_start: Mask) -> PairedMarkers:
    """Let each end close the latest open start of its name. The edges are in time order."""
    carried = len(before.name)
    name = np.concatenate([before.name, name])
    order = np.argsort(name.astype(np.min_scalar_type(name.max(initial=0))), kind="stable")
    name = name[order]
    time_s = np.concatenate([before.start_s, time_s])[order]
    is_start = np.concatenate([np.ones(carried, bool), is_start])[order]

    # Sorted by name and level of nesting, a start and its end are neighbours.
    level, stray = _levels(name, is_start)
    edges = np.flatnonzero(~stray)
    if level.max(initial=0) > 1:
        edges = edges[np.lexsort((level[edges], name[edges]))]
    closing = np.flatnonzero(~is_start[edges])
    starts, ends = edges[closing - 1], edges[closing]

    is_open = is_start.copy()
    is_open[starts] = False
    left = np.flatnonzero(is_open)
    left = left[np.argsort(order[left])]
    again_s = _next_starts(name, time_s, is_start, left)
    known_s = np.append(before.again_s, np.nan)[np.minimum(order[left], carried)]
    still_open = OpenStarts(name[left], time_s[left], np.where(np.isnan(known_s), again_s, known_s))
    return PairedMarkers(time_s[starts], order[ends] - carried, order[stray] - carried, still_open)


def _levels(name: Ints, is_start: Mask) -> tuple[Ints, Mask]:
    """How deep each edge lies among those of its name, and which ends find nothing open."""
    if (
        np.array_equal(is_start[1:], ~is_start[:-1] | (name[1:] != name[:-1]))
        and is_start[:1].all()
    ):
        return np.ones(len(name), np.int64), np.zeros(len(name), bool)
    change = np.where(is_start, 1, -1)
    first = np.diff(name, prepend=-1) != 0
    # Each name starts far below the last, so that one running minimum serves them all.
    after = np.cumsum(change - first * (2 * len(name) + 1))
    floor = np.minimum.accumulate(after - change)
    stray = after < floor
    return after - floor + ~is_start, stray


def _next_starts(name: Ints, time_s: Floats, is_start: Mask, of: Ints) -> Floats:
    starts = np.flatnonzero(is_start)
    following = starts[np.minimum(np.searchsorted(starts, of, side="right"), len(starts) - 1)]
    return np.where((following > of) & (name[following] == name[of]), time_s[following], np.nan)
