"""The figure for one view of one run, for its page or for use without a server."""

from collections.abc import Sequence

import numpy as np

from wattline.analysis.timeline import TiedSources, Timeline
from wattline.components.chart.axes import Axis, usable_axes
from wattline.components.chart.buckets import ViewBuckets
from wattline.components.chart.figure import Figure, Json, Screen, packed
from wattline.components.chart.overlays import add_marks
from wattline.components.chart.rows import Row, Sums, build_rows
from wattline.components.chart.shading import add_shading, phase_key
from wattline.components.chart.standalone import PAPER, zoomable
from wattline.components.chart.ticks import axis_title, clock_zero_s, is_dated, x_ticks
from wattline.components.chart.view import View
from wattline.store.runs.stored_run import PinnedNote

STANDALONE_BUCKETS = 5_000


def buckets_for(axis: Axis, start: float, end: float, screen: Screen) -> ViewBuckets:
    return ViewBuckets(axis, start, end, screen.bucket_count)


def base_figure(
    rows: Sequence[Row], buckets: ViewBuckets, screen: Screen, title: str = ""
) -> Figure:
    """With no `title`, the axis has its own. That flags simulated data, so a picture does too."""
    axis = buckets.axis
    figure = Figure(rows, buckets, screen, title or axis_title(axis))
    figure.add_to_x_title("Simulated data" * (axis.timeline.simulated and not title))
    figure.layout["xaxis"] |= x_ticks(axis, buckets.start, buckets.end, screen.plot_px)
    figure.meta |= {"span": axis.extent, "job": axis.span, "stepName": axis.step_name}
    figure.meta["count"] = axis.kind.replace("_", " ") if axis.is_count else None
    return figure


def run_figure(
    timeline: Timeline,
    notes: Sequence[PinnedNote],
    view: View,
    screen: Screen,
    sums: Sums,
    bucket_count: int | None = None,
) -> Figure | None:
    """Draws one view of a run. Returns None if the run has nothing to draw.

    A curve is reduced to about one bucket for every two pixels. A larger `bucket_count` keeps more
    detail, for a figure that will be zoomed without a server.
    """
    if (placed := view.place(timeline)) is None:
        return None
    buckets = buckets_for(*placed, screen)
    detailed = ViewBuckets(*placed, bucket_count) if bucket_count else buckets
    rows = build_rows(detailed, view, sums)
    figure = base_figure(rows, buckets, screen)
    add_shading(figure, buckets)
    add_marks(figure, buckets, notes)
    figure.meta["key"] = [entry.trace() for entry in phase_key(timeline)]
    for row, row_meta in zip(rows, figure.meta["rows"], strict=True):
        row_meta["group"] = timeline.groups.index(row.group) if row.group else 0
    shown = {0, *(row_meta["group"] for row_meta in figure.meta["rows"])}
    figure.meta["along"] = {str(it): _axis_values(buckets, timeline.groups[it]) for it in shown}
    figure.meta |= {"clockZero": clock_zero_s(buckets.axis), "dated": is_dated(buckets.axis)}
    figure.meta["estimated"] = [group.estimated_clock for group in timeline.groups]
    return figure


def _axis_values(buckets: ViewBuckets, group: TiedSources) -> Json:
    """Returns the time, step and energy at evenly spaced places across the view.

    The tooltip shows them, and the page uses them to keep its range when the x axis is switched.
    """
    axis, times = buckets.axis, buckets.edges(group)
    others = usable_axes(axis.timeline) | {axis.kind: axis}
    # The tooltip gives no other axis than these, and the energy at every pixel of 64 GPUs would
    # cost more than the chart itself.
    fine = ("elapsed", "sample", "step")
    coarse = np.interp(np.linspace(0, len(times) - 1, 65), np.arange(len(times)), times)
    is_even = axis.is_timeline and not axis.log
    along = {
        kind: other.to_x(times if kind in fine else coarse, group) for kind, other in others.items()
    }
    return {
        kind: packed(values[[0, -1]] if values is times and is_even else values)
        for kind, values in (along | {"timeline": times}).items()
    }


def standalone_figure(
    timeline: Timeline, notes: Sequence[PinnedNote], view: View, sums: Sums
) -> Json | None:
    """Returns a figure for the HTML report or a notebook, which uses plotly's zoom and hover."""
    figure = run_figure(timeline, notes, view, PAPER, sums, STANDALONE_BUCKETS)
    return zoomable(figure) if figure else None
